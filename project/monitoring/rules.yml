# Prometheus's alerting rules for Payout Desk. They expect the scrape job to be called payoutdesk.
groups:
  # Payout Desk cannot be relied on to report these itself.
  - name: payoutdesk-itself
    rules:
      - alert: PayoutDeskDown
        expr: up{job="payoutdesk"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Payout Desk does not answer at {{ $labels.instance }}
          description: Check its service and its database, and that Prometheus's API key has not been revoked.

      - alert: PayoutDeskNotScraped
        expr: (count(up{job="payoutdesk"}) or vector(0)) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in the job payoutdesk
          description: No other rule can fire until it has one.

      - alert: PayoutDeskWorkerMissing
        expr: payoutdesk_live_workers == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Payout Desk has no worker on its {{ $labels.queue }} queue
          description: Start serve or worker. The work waits, and none is lost.

      # A long queue that is moving is a backlog. A partner that is paused, down or out of float has its own rule.
      - alert: PayoutDeskStuck
        expr: |
          payoutdesk_oldest_due_seconds > 600
          and on (job, partner, kind) sum by (job, partner, kind) (increase(payoutdesk_calls_total[10m])) == 0
          and on (job, partner) payoutdesk_partner_status{status=~"sending|recovering|watched"} == 1
          and on (job, partner) payoutdesk_partner_down == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A {{ $labels.kind }} to {{ $labels.partner }} is due, and none has been made for 10 minutes
          description: Read the workers' logs, and look for a long transaction in PostgreSQL.

      - alert: PayoutDeskCountingBehind
        expr: payoutdesk_sla_lag_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Payout Desk's figures are {{ $value | humanizeDuration }} behind
          description: Health and the SLA are out of date, and so are their alerts. Check the monitor worker.

      - alert: PayoutDeskAlertsUndelivered
        expr: payoutdesk_undelivered_alerts > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Payout Desk cannot deliver its own alerts
          description: Its Alerts screen shows which channel is failing, and what was not delivered.

      - alert: PayoutDeskDiskLow
        expr: payoutdesk_disk_free_bytes < clamp_max(0.2 * payoutdesk_disk_size_bytes, 10 * 2^30)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk of Payout Desk's database has {{ $value | humanize1024 }}B free
          description: A full disk stops all payouts, and Payout Desk's own alerts. Make it larger.

      - alert: PayoutDeskFeedHeld
        expr: payoutdesk_feed_lag_seconds > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Events and webhooks are {{ $value | humanizeDuration }} behind
          description: End the oldest write transaction that is open in Payout Desk's database. Nothing is lost.

      - alert: PayoutDeskSlowPath
        expr: rate(payoutdesk_settler_fallbacks_total{cause=~"no_pipeline|error"}[10m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Payout Desk is storing replies slowly ({{ $labels.cause }})
          description: Nothing is lost. Read the workers' logs, and check PostgreSQL's max_connections.

      - alert: PayoutDeskClockStepped
        expr: abs(payoutdesk_clock_step_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The database server's clock has stepped by {{ $value | humanizeDuration }}
          description: Payouts go on safely. Check that server's time service.

  # Payout Desk's own alert channels report most of these too.
  - name: payoutdesk-payouts
    rules:
      # One alert for a network, however many partners reach it.
      - alert: PayoutNetworkDown
        expr: |
          count by (job, country, method, provider) (
            payoutdesk_network_status == 2 and ignoring (cause) payoutdesk_network_cause{cause="network"} == 1
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The network {{ $labels.provider }} in {{ $labels.country }} is down
          description: It fails behind more than one partner, so another partner will not help.

      - alert: PayoutPartnerDown
        expr: |
          count by (job, partner) (
            payoutdesk_network_status == 2 and ignoring (cause) payoutdesk_network_cause{cause="partner"} == 1
            or payoutdesk_partner_down == 1
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The partner {{ $labels.partner }} is down
          description: The fault is the partner's, and not a network's. Its page shows which networks are affected.

      - alert: PayoutPartnerOrNetworkDown
        expr: payoutdesk_network_status == 2 and ignoring (cause) payoutdesk_network_cause{cause="unknown"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Payouts to {{ $labels.provider }} in {{ $labels.country }} through {{ $labels.partner }} are failing
          description: No other traffic shows whether the partner or the network is at fault. Ask the partner.

      - alert: PayoutNetworkDegraded
        expr: count by (job, country, method, provider) (payoutdesk_network_status == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some payouts to {{ $labels.provider }} in {{ $labels.country }} are failing
          description: The Health screen shows behind which partners.

      - alert: PayoutPartnerStopped
        expr: payoutdesk_partner_status{status=~"paused|invalid"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Nothing has been sent through {{ $labels.partner }} for 30 minutes ({{ $labels.status }})
          description: Its page gives the reason.

      - alert: PayoutSendingPaused
        expr: count by (job) (payoutdesk_partner_status{status="all_paused"} == 1)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: All sending has been paused for 30 minutes
          description: Resume it under Partners, once that is safe.

      - alert: PayoutBacklog
        expr: |
          payoutdesk_oldest_due_seconds{kind="send"} > 3600
          and on (job, partner) payoutdesk_partner_status{status="sending"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A payout has waited {{ $value | humanizeDuration }} to be sent through {{ $labels.partner }}
          description: Check the partner's limits on calls, or add a worker.

      - alert: PayoutFloatDry
        expr: payoutdesk_partner_status{status="dry"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Our float at {{ $labels.partner }} has run dry
          description: Payouts are waiting. The partner's page gives the amount to top up by.

      - alert: PayoutFloatLow
        expr: |
          payoutdesk_float_low == 1
          and on (job, partner) payoutdesk_partner_status{status="dry"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Our {{ $labels.currency }} float at {{ $labels.partner }} is running low
          description: It does not cover the queue, or will be gone within the partner's warning time.

      - alert: PayoutUnsureTooLong
        expr: payoutdesk_oldest_unsure_seconds > 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: We do not know if a payout through {{ $labels.partner }} was paid, and it is over a day old
          description: Ask the partner's support. Never send it again by another way.

      - alert: PayoutPaidTwice
        expr: payoutdesk_open_discrepancies{kind="paid_twice"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A payout was paid twice through {{ $labels.partner }}
          description: It is under Discrepancies, and this fires until someone closes it there.

      - alert: PayoutUrgentAlertOpen
        expr: payoutdesk_open_alerts{severity="page"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Payout Desk has had an urgent alert open for 30 minutes
          description: See its Alerts screen.
