# For the output of `lead-exec list --prometheus`, which several hosts may write.
groups:
  - name: lead-exec
    rules:
      # A host that can no longer reach the store keeps its last file. Each alert leaves such hosts out,
      # or it would never clear.
      - record: instance:lead_exec:stale
        expr: time() - node_textfile_mtime_seconds{file=~".*lead-exec.prom"} > 300

      - alert: LeadExecFiringMissed
        expr: max by (room) (lead_exec_state{state="missed"} unless on (instance) instance:lead_exec:stale) == 1
        annotations:
          summary: "A firing of {{ $labels.room }} has had no run."
      - alert: LeadExecRunFailed
        expr: max by (room) (lead_exec_failing unless on (instance) instance:lead_exec:stale) == 1
        annotations:
          summary: "A run of {{ $labels.room }} failed, and none has made up for it."
      # This also sees a failure that came and went between two scrapes, and an attempt that was retried.
      - alert: LeadExecRecentFailure
        expr: max by (room) (increase(lead_exec_runs_total{outcome=~"failed|timed_out|not_started"}[15m])) > 0
        annotations:
          summary: "A run of {{ $labels.room }} failed in the last 15 minutes."
      - alert: LeadExecNoLeader
        expr: max by (room) (lead_exec_state{state="vacant"} unless on (instance) instance:lead_exec:stale) == 1
        for: 1m
        annotations:
          summary: "No host leads {{ $labels.room }}."
      - alert: LeadExecPausedAcrossFiring
        expr: >
          max by (room) (
            lead_exec_needs_attention and on (room, instance) lead_exec_state{state="paused"} == 1
            unless on (room, instance) lead_exec_failing == 1
            unless on (instance) instance:lead_exec:stale
          ) == 1
        annotations:
          summary: "{{ $labels.room }} is paused, and has skipped a firing."
      - alert: LeadExecPausedForLong
        expr: >
          max by (room) (
            time() - lead_exec_paused_since_timestamp_seconds unless on (instance) instance:lead_exec:stale
          ) > 4 * 3600
        annotations:
          summary: "{{ $labels.room }} has been paused for four hours."
      - alert: LeadExecRecordDamaged
        expr: max by (room) (lead_exec_damaged unless on (instance) instance:lead_exec:stale) == 1
        annotations:
          summary: "A record of {{ $labels.room }} cannot be read."
      - alert: LeadExecNotReporting
        expr: absent(lead_exec_state unless on (instance) instance:lead_exec:stale)
        for: 5m
        annotations:
          summary: "No host lists any room."
