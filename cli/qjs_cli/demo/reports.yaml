# Reports and other queries on the demo firm. Its data is generated. `qjs up --demo` fills in MACHINE.
reports:
  645:
    title: Accounts worked
    description: Generated accounts by the day they were last worked, with totals for each desk
    connection: demo-firm
    range: LAST7DAYS
    params: [{least: 0}]
    types: {least: number}
    sheets:
      - name: Accounts
        query: |
          select ourfile as "File", name as "Debtor", zip as "ZIP", desk as "Desk", balance as "Balance",
                 opened as "Opened", lwork as "Last worked"
          from debt join dname using (ourfile)
          where code = '1' and lwork between :from_date and :to_date and balance >= :least
          order by lwork, ourfile
      - name: By desk
        query: |
          select desk as "Desk", count(*) as "Accounts", sum(balance) as "Balance", avg(balance) as "Average"
          from debt where lwork between :from_date and :to_date and balance >= :least
          group by desk order by desk

jobs:
  demo-report:
    description: A saved report of two sheets, kept among the run's files
    group: demo
    machine: "MACHINE"
    schedule: {weekly: mon, time: "07:00"}
    run: do runreport in autorun with 645, 'LAST7DAYS'

  demo-exceptions:
    description: Generated accounts with a large balance and no work, as a table for a mail's body
    group: demo
    machine: "MACHINE"
    schedule: {daily: "07:10"}
    steps:
      - report:
          connection: demo-firm
          format: html
          query: |
            select ourfile, desk, balance, lwork from debt
            where cdate is null and balance > 19000 and lwork < current_date - 90 order by balance desc

  demo-account-history:
    description: Files an account's notes under it, where its history shows them
    users: [admin]
    group: demo
    machine: "MACHINE"
    params: {account: "00000042"}
    steps:
      - report:
          connection: demo-firm
          query: select ndate, note from dnote where ourfile = :account order by id
          file: notes-${param:account}.csv
          record: {type: account, id: "${param:account}"}

  demo-tidy:
    description: Closes the generated tasks of closed accounts, and notes that, in one transaction
    group: demo
    machine: "MACHINE"
    schedule: {daily: "01:30"}
    steps:
      - sql:
          connection: demo-firm
          script: |
            insert into dnote (ourfile, ndate, note)
            select ourfile, :today, 'Generated task ' || code || ' dropped: the account is closed'
            from deadline join debt using (ourfile) where not done and cdate is not null;

            update deadline set done = true
            where not done and ourfile in (select ourfile from debt where cdate is not null);

  demo-client-statements:
    description: Mails each generated client its own accounts. It needs a connection called mail
    group: demo
    machine: "MACHINE"
    steps:
      - bulk_mail:
          connection: demo-firm
          recipients: select distinct client, lower(client) || '@example.com' as email from debt order by client
          query: select ourfile, statid, balance, lwork from debt where client = :client and cdate is null order by 1
          subject: Open accounts of {client}
          message: The accounts of {client} on {dtoc(date())} are attached. They are generated.
          file: "{client}.xlsx"
          record: {type: client, id: "{client}"}

  demo-interface:
    description: Writes the generated accounts that have changed to a fixed-width file
    group: demo
    machine: "MACHINE"
    schedule: {daily: "03:00"}
    steps:
      - export:
          connection: demo-firm
          query: select ourfile, statid, desk, balance, lwork from debt order by ourfile
          file: demo/outgoing/accounts-{ttoc(datetime(), 1)}.txt
          incremental: true
          date_format: "%Y%m%d"
          fixed:
            - {column: ourfile, width: 10}
            - {column: statid, width: 10}
            - {column: desk, width: 10}
            - {column: balance, width: 12, pad: "0", implied_decimals: 2}
            - {column: lwork, width: 8}

  demo-court-dates:
    description: Gives each generated court date that is coming a note, a task and an event, once
    group: demo
    machine: "MACHINE"
    schedule: {daily: "06:00"}
    steps:
      - events:
          name: court-date
          connection: demo-firm
          query: |
            select ourfile, courtdate + 365 as review, courtdate + 358 as prepare from dlegal
            where code = '1' and courtdate + 365 between :from_date and :to_date
          range: NEXT30DAYS
          key: [ourfile, review]
          note: Generated court review on {review}
          task: {code: PREPARE, due: prepare}
          publish: true
