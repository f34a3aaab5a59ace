# Prometheus alert rules for the gateway's /metrics. Name this file under `rule_files`.
# They expect the scrape job to be called `blizzard`. Every gateway reports the whole cluster,
# so `without (instance)` makes one alert of them.
groups:
  - name: blizzard
    rules:
      - alert: BlizzardGatewayDown
        expr: up{job="blizzard"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The gateway {{ $labels.instance }} cannot be scraped."

      - alert: BlizzardMasterUnreachable
        expr: blizzard_master_reachable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The gateway {{ $labels.instance }} gets no answer from a master."

      - alert: BlizzardMessagesUnavailable
        expr: max without (instance) (blizzard_unavailable_messages) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} messages have no living copy. Bring their nodes back."

      - alert: BlizzardRepairStalled
        expr: max without (instance) (blizzard_under_replicated_messages) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages are still short of copies. `blizzard status` says why."

      - alert: BlizzardNodeDead
        expr: max without (instance) (blizzard_node_state{state="dead"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} is dead. Start it again, or retire it."

      - alert: BlizzardNodeNearlyFull
        expr: >
          max without (instance)
          (blizzard_node_used_bytes / (blizzard_node_used_bytes + blizzard_node_free_bytes)) > 0.85
          unless max without (instance, state) (blizzard_node_state{state="dead"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} is nearly full. Drain some queues, or add nodes."

      - alert: BlizzardStandbyBehind
        expr: min without (instance) (blizzard_master_in_sync) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The standby {{ $labels.master }} is not in sync, and could not take over."

      - alert: BlizzardWarnings
        expr: max without (instance) (blizzard_warnings) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "The master has warnings. See the dashboard or `blizzard status`."

      - alert: BlizzardQueueStuck
        expr: >
          max without (instance) (blizzard_queue_oldest_ready_age_seconds > 3600
          unless blizzard_queue_paused == 1 unless blizzard_queue_takes_dead_letters == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message of {{ $labels.queue }} has been ready for over an hour."

      - alert: BlizzardDeadLetters
        expr: max without (instance, state) (blizzard_queue_messages{state="dead"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has {{ $value }} dead letters."

      - alert: BlizzardGatewayErrors
        expr: sum without (operation, status) (rate(blizzard_gateway_sqs_requests_total{status=~"5.."}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The gateway {{ $labels.instance }} answers SQS calls with server errors."
