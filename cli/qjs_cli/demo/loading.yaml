# A vendor's file is checked and loaded, fires rules, and is reported. The file is generated, like the firm.
formats:
  demo-payments:
    columns:
      - {name: payment_id, heading: Reference, type: text, required: true, pattern: 'GENERATED-[\d-]+'}
      - {name: ourfile, heading: Account, type: text, required: true, warn: {lookup: {table: debt, column: ourfile}}}
      - {name: paid, heading: Date, type: date, required: true}
      - {name: amount, type: decimal, required: true, min: 0.01, warn: {max: 5000}}
    date_order: mdy
    uploads: {job: demo-payments}

jobs:
  demo-vendor:
    description: Writes a generated file of payments, as a vendor would send it
    group: demo
    machine: "MACHINE"
    schedule: {every: 5m}
    workdir: "FOLDER"
    steps:
      - shell: |
          mkdir -p payments
          stamp=$(date +%Y%m%d-%H%M%S)-$RANDOM
          {
            printf 'Generated payments\n\nReference;Account;Date;Amount\n'
            for n in $(seq 10); do
              printf 'GENERATED-%s-%d;%08d;%s;$%d.%02d\n' "$stamp" "$n" "$((1 + RANDOM % 100))" \
                "$(date +%m/%d/%Y)" "$((10 + RANDOM % 490))" "$((RANDOM % 100))"
            done
          } > payments/.draft
          mv payments/.draft "payments/payments-$stamp.csv"

  demo-payments:
    description: Checks and loads those files, fires the rules of PAYMENT for their accounts, and asks for the report
    group: demo
    machine: "MACHINE"
    run_if_done: [demo-vendor]
    on_failure: continue
    steps:
      - load:
          file: demo/payments/payments-*.csv
          format: demo-payments
          connection: demo-firm
          table: dpayment
          create: true
          key: [payment_id]
          mode: insert_only
          archive: demo/payments/loaded
          rejected: demo/payments/rejected
          follow_up: {trigger: PAYMENT, jobs: [demo-payments-report]}

  demo-payments-report:
    description: The week's generated payments, as a workbook among the run's files
    group: demo
    machine: "MACHINE"
    on_failure: continue
    retries: 2
    steps:
      - report:
          connection: demo-firm
          range: THISWEEK
          file: payments-{dtos(date())}.xlsx
          query: |
            select payment_id as "Reference", ourfile as "File", name as "Debtor", paid as "Paid", amount as "Amount",
                   lwork as "Last worked"
            from dpayment left join debt using (ourfile) left join (select * from dname where code = '1') debtor using (ourfile)
            where paid between :from_date and :to_date order by paid, payment_id

rules:
  demo-payment:
    description: An account that has paid counts as worked
    group: demo
    trigger: SYSTEM.PAYMENT
    actions:
      - set: {debt.lwork: date()}
      - note: Generated payment received
      - complete_task: CALL
