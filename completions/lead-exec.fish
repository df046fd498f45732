# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_lead_exec_global_optspecs
    string join \n r/room= c/command= id= ttl= n/no-wait w/wait= E/busy-code= rejoin on-finish= once-per= late= force retries= retry-delay= share-status= slots= campaign-delay= only-if= health-cmd= health-interval= health-retries= health-start-period= grace= stop-signal= timeout= linger= on-stop= keep-output= e/endpoint= config= token-file= ca-file= cert-file= key-file= q/quiet v/verbose log-format= log-file= state-file= h/help V/version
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
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s c -l command -d 'Run LINE with /bin/sh -c, so that its pipes, && and > happen only on the winner' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l id -d 'A label for people [default: HOST:PID] [env: LEAD_EXEC_ID]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l ttl -d 'The length of the lease [default: 30s; on D1, 60s] [env: LEAD_EXEC_TTL]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s w -l wait -d 'Give up if not leader after this long [default: wait for ever]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s E -l busy-code -d 'The exit status for giving up because another leads' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l on-finish -d 'A shell command to run after each run on this host; it sees LEASE_STATUS and LEASE_OUTCOME' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l once-per -d 'Share one run for each firing: a cron schedule, or the shortest interval of one. Repeat it for a job with several schedules' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l late -d 'How long after a firing its start is still on time [default: 5m, or half the interval]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l retries -d 'After a run that fails or times out, keep the round open for N more' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l retry-delay -d 'Wait this long before each retry, on whichever host' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l share-status -d 'If another host ran the round, exit with its status [default: true]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l slots -d 'Run up to N jobs at once; each sees LEASE_SLOT and LEASE_SLOTS' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l campaign-delay -d 'Leave a vacant room to other hosts for this long' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l only-if -d 'Lead only while this shell command succeeds' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l health-cmd -d 'Step down when this shell command keeps failing while the job runs' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l health-interval -d 'The interval and the time limit of both checks [default: 10s]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l health-retries -d 'How many failures of --health-cmd in a row end the run [default: 3]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l health-start-period -d 'For this long, failures before the first success do not count [default: 60s]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l grace -d 'From the stop signal to SIGKILL, when lead-exec stops the job [default: TTL/4]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l stop-signal -d 'The signal that lead-exec stops the job with' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l timeout -d 'Stop the job after this long' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l linger -d 'How long what the job leaves behind may take to end by itself [default: 0.5s]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l on-stop -d 'Run this with sh when the job is stopped, to end work that no signal reaches' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l keep-output -d 'Keep the last 8 KiB of the job\'s output in the store, for \'lead-exec logs\' [env: LEAD_EXEC_KEEP_OUTPUT]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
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
complete -c lead-exec -n "__fish_lead_exec_needs_command" -l force -d 'Wait for the room, then run even if this round is done; by itself, it takes the stored schedule'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s q -l quiet -d 'Print only errors'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s v -l verbose -d 'Print every event'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -s V -l version -d 'Print version'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "cron" -d 'Run a whole crontab, once in the fleet'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "status" -d 'Show who leads a room, and its last run'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "list" -d 'Show every room, or only those that need attention'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "history" -d 'Show a room\'s newest runs'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "logs" -d 'Print the output that --keep-output has kept'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "trigger" -d 'Have a crontab\'s leader run one of its jobs now'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "forget" -d 'Take a room off the list until it runs again, or clear its damaged history'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "pause" -d 'Stop a room\'s job, and start none until \'resume\''
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "resume" -d 'End a pause'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "standbys" -d 'Call the roll of a room\'s standbys'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "step-down" -d 'Have a room\'s leader hand over to another candidate'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "doctor" -d 'Show the settings, try the store, and name what would weaken the promise'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "new-room" -d 'Print a fresh, unguessable room name'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "check" -d 'Test a --state-file, for health probes'
complete -c lead-exec -n "__fish_lead_exec_needs_command" -a "fence" -d 'Run a command unless a higher term has been seen'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l id -d 'A label for people [default: HOST:PID] [env: LEAD_EXEC_ID]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l ttl -d 'The length of each lease, and the crontab\'s [default: 30s; on D1, 60s] [env: LEAD_EXEC_TTL]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l late -d 'How long after a firing its start is still on time [default: 5m, or half the interval]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l retries -d 'After a run that fails or times out, try up to N more times' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l retry-delay -d 'Wait this long before each retry [default: the TTL]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l on-finish -d 'A shell command to run after each run; it sees LEASE_STATUS and LEASE_OUTCOME' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l only-if -d 'Lead only while this shell command succeeds' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l health-cmd -d 'Step down when this shell command keeps failing while the job runs' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l health-interval -d 'The interval and the time limit of both checks [default: 10s]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l health-retries -d 'How many failures of --health-cmd in a row end the run [default: 3]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l health-start-period -d 'For this long, failures before the first success do not count [default: 60s]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l grace -d 'From the stop signal to SIGKILL, when lead-exec stops the job [default: TTL/4]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l stop-signal -d 'The signal that lead-exec stops the job with' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l timeout -d 'Stop the job after this long' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l linger -d 'How long what the job leaves behind may take to end by itself [default: 0.5s]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l on-stop -d 'Run this with sh when the job is stopped, to end work that no signal reaches' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l keep-output -d 'Keep the last 8 KiB of the job\'s output in the store, for \'lead-exec logs\' [env: LEAD_EXEC_KEEP_OUTPUT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l log-format -d 'The form of events [default: text] [env: LEAD_EXEC_LOG_FORMAT]' -r -f -a "text\t''
json\t''"
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l log-file -d 'Append every event to this file [env: LEAD_EXEC_LOG_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l state-file -d 'Keep the role, term and leader in this JSON file, for \'lead-exec check\'' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l check -d 'Only check the file, and print each job\'s room and next firing; this needs no store'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -l system -d 'The file has a user before each command, as in /etc/cron.d'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -s q -l quiet -d 'Print only errors'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -s v -l verbose -d 'Print every event'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand cron" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l max-age -d 'Exit 0 only if a --once-per run succeeded this recently' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l json -d 'Print JSON'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -l watch -d 'Go on, with a line for each change'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand status" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -l since -d 'With --check, also report each round that failed or was missed in this time' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -l json -d 'Print one JSON object for each room'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -l prometheus -d 'Print metrics, for node_exporter\'s textfile collector'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -l check -d 'Print only the rooms that need attention; exit 1 if there are any, or no rooms at all'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand list" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand history" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand history" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand history" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand history" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand history" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand history" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand history" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand history" -l json -d 'Print one JSON object for each run'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand history" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand logs" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand logs" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand logs" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand logs" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand logs" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand logs" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand logs" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand logs" -l failed -d 'Print that of the newest failure, not of the newest run'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand logs" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand trigger" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand trigger" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand trigger" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand trigger" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand trigger" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand trigger" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand trigger" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand trigger" -s n -l no-wait -d 'Return once the leader has taken up the request, and not with the run\'s status'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand trigger" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand forget" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand forget" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand forget" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand forget" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand forget" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand forget" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand forget" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand forget" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l for -d 'End the pause by itself after this long, by the store\'s clock' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l reason -d 'Tell others why' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l grace -d 'How long the job may take after the stop signal [default: its own --grace]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -s w -l wait -d 'Exit 75 if a job still runs after this long [default: two TTLs and the grace; with --drain, no limit]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l drain -d 'Let a running job end by itself'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l all -d 'Pause every room that \'list\' shows'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -l create -d 'Pause the room even if it has never been used'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand pause" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand resume" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand resume" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand resume" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand resume" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand resume" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand resume" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand resume" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand resume" -l all -d 'End the pauses that \'pause --all\' has set'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand resume" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand standbys" -s w -l wait -d 'How long to wait for answers [default: 3s; on S3, D1 and MySQL, up to a TTL more]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand standbys" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand standbys" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand standbys" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand standbys" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand standbys" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand standbys" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand standbys" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand standbys" -l json -d 'Print one JSON object for each standby'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand standbys" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -l to -d 'Hand over to this standby, if it answers: an id, or the host in a default id' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -l slot -d 'Which of the room\'s --slots' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -l grace -d 'How long the job may take after the stop signal [default: its own --grace]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -s w -l wait -d 'Exit 75 if the leader has not gone after this long [default: two TTLs and the grace]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand step-down" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand doctor" -l ttl -d 'The TTL to judge the store\'s speed by [env: LEAD_EXEC_TTL]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand doctor" -s r -l room -d 'The name that the candidates share [env: LEAD_EXEC_ROOM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand doctor" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand doctor" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand doctor" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand doctor" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand doctor" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand doctor" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand doctor" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -s e -l endpoint -d 'local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME, s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE], https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -l config -d 'Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -l token-file -d 'A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -l ca-file -d 'Trust these PEM certificates instead of the system\'s [env: LEAD_EXEC_CA_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -l cert-file -d 'A PEM client certificate [env: LEAD_EXEC_CERT_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -l key-file -d 'Its PEM key [env: LEAD_EXEC_KEY_FILE]' -r -F
complete -c lead-exec -n "__fish_lead_exec_using_subcommand new-room" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand check" -l leader -d 'Exit 0 only while the candidate holds an unexpired lease'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand check" -s h -l help -d 'Print help'
complete -c lead-exec -n "__fish_lead_exec_using_subcommand fence" -l term -d 'The writer\'s term [env: LEASE_TERM]' -r
complete -c lead-exec -n "__fish_lead_exec_using_subcommand fence" -s h -l help -d 'Print help'
