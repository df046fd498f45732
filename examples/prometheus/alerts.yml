# For the output of `lead-exec list --prometheus`. Several hosts may write it, hence `max by (room)`.
groups:
  - name: lead-exec
    rules:
      - alert: LeadExecFiringMissed
        expr: max by (room) (lead_exec_state{state="missed"}) == 1
        annotations:
          summary: "A firing of {{ $labels.room }} has had no run."
      - alert: LeadExecRunFailed
        expr: max by (room) (lead_exec_state{state="failed"}) == 1
        annotations:
          summary: "The last run of {{ $labels.room }} failed."
      - alert: LeadExecPausedAcrossFiring
        expr: max by (room) (lead_exec_needs_attention and on (room) lead_exec_state{state="paused"} == 1) == 1
        annotations:
          summary: "{{ $labels.room }} is paused, and has skipped a firing."
      - alert: LeadExecRecordDamaged
        expr: max by (room) (lead_exec_damaged) == 1
        annotations:
          summary: "A record of {{ $labels.room }} cannot be read."
      - alert: LeadExecNotReporting
        expr: absent(lead_exec_state) or (time() - max(node_textfile_mtime_seconds{file=~".*lead-exec.prom"}) > 600)
        for: 5m
        annotations:
          summary: "No host has listed any room for ten minutes."
