# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_lead_exec_global_optspecs
    string join \n r/room= id= ttl= n/no-wait w/wait= E/busy-code= rejoin on-finish= once-per= force retries= share-status grace= stop-signal= timeout= linger= on-stop= e/endpoint= token-file= ca-file= cert-file= key-file= q/quiet v/verbose log-format= log-file= state-file= h/help V/version
end

function __fish_lead_exec_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_lead_exec_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_lead_exec_using_subcommand
    set -l cmd (__fish_lead_exec_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c lead-exec -n "__fish_lead_exec_needs_command" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l id -d 'A label for people [default: HOST:PID] [env: LEAD_EXEC_ID]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l ttl -d 'The length of the lease [default: 30s; on D1, 60s] [env: LEAD_EXEC_TTL]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s w -l wait -d 'Give up if not leader after this long [default: wait for ever]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s E -l busy-code -d 'The exit status for giving up because another leads' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l on-finish -d 'A shell command to run after each run on this host; it sees LEASE_STATUS and LEASE_OUTCOME' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l once-per -d 'Share one run for each firing: a cron schedule, or the shortest interval of one' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l retries -d 'After a run that fails or times out, keep the round open for N more' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l grace -d 'From the stop signal to SIGKILL, when lead-exec stops the job [default: TTL/4]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l stop-signal -d 'The signal that lead-exec stops the job with' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l timeout -d 'Stop the job after this long' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l linger -d 'How long what the job leaves behind may take to end by itself [default: 0.5s]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l on-stop -d 'Run this with sh when the job is stopped, to end work that no signal reaches' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s e -l endpoint -d 'local, sqlite:PATH, https://HOST (OctoStore), postgres://URL, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE] or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT] [file: /etc/lead-exec/endpoint]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l log-format -d 'The form of events [default: text] [env: LEAD_EXEC_LOG_FORMAT]' -r -f -a "text\t''
json\t''"
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l log-file -d 'Append every event to this file [env: LEAD_EXEC_LOG_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l state-file -d 'Keep the role, term and leader in this JSON file, for \'lead-exec check\'' -r -F
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s n -l no-wait -d 'Give up at once if another leads'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l rejoin -d 'After a lost lease, campaign again instead of exiting'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l force -d 'Wait for the room, then run even if this round is done'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l share-status -d 'If another host ran the round, exit with its status'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s q -l quiet -d 'Print only errors'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s v -l verbose -d 'Print every event'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s V -l version -d 'Print version'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "status" -d 'Show who leads a room, and its last run'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "new-room" -d 'Print a fresh, unguessable room name'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "check" -d 'Test a --state-file, for health probes'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "fence" -d 'Run a command unless a higher term has been seen'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l max-age -d 'Exit 0 only if a --once-per run succeeded this recently' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -s e -l endpoint -d 'local, sqlite:PATH, https://HOST (OctoStore), postgres://URL, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE] or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT] [file: /etc/lead-exec/endpoint]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l json -d 'Print JSON'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l watch -d 'Go on, with a line for each change'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -s e -l endpoint -d 'local, sqlite:PATH, https://HOST (OctoStore), postgres://URL, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE] or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT] [file: /etc/lead-exec/endpoint]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand check" -l leader -d 'Exit 0 only while the candidate holds an unexpired lease'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand check" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand fence" -l term -d 'The writer\'s term [env: LEASE_TERM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand fence" -s h -l help -d 'Print help'
