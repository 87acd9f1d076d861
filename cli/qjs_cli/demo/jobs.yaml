# Demo jobs. The firm and its data are generated. `qjs up --demo` fills in MACHINE and FOLDER.
folders:
  demo: "FOLDER"

jobs:
  demo-mail-file:
    description: Mails the generated vendor file, once a connection called mail is defined
    group: demo
    machine: "MACHINE"
    report:
      to: "'Collections', 'collections@example.com'"
      file: demo/claims*.csv
      subject: "Generated claims of {dtoc(date())}"

  demo-heartbeat:
    description: Runs every ten seconds, and keeps only its notable runs
    group: demo
    machine: "MACHINE"
    schedule: {every: 10s}
    history: notable
    steps:
      - command: [date]

  demo-download:
    description: Writes a generated vendor file
    group: demo
    machine: "MACHINE"
    schedule: {every: 1m}
    workdir: "FOLDER"
    params: {rows: 25}
    steps:
      - name: fetch
        shell: |
          echo "claim,amount" > claims.part
          for n in $(seq "${param:rows}"); do echo "GENERATED-$n,$((RANDOM % 5000))"; done >> claims.part
          mv claims.part claims.csv
      - name: check
        command: [wc, -l, claims.csv]

  demo-import:
    description: Adds up that file, each time the download has succeeded
    group: demo
    machine: "MACHINE"
    run_if_done: [demo-download]
    workdir: "FOLDER"
    steps:
      - shell: awk -F, 'NR > 1 { total += $2 } END { print NR - 1, "generated claims, worth", total }' claims.csv

  demo-letters: &letters
    description: One of two jobs that never run at the same time
    group: demo
    machine: "MACHINE"
    schedule: {cron: "*/2 * * * *"}
    exclusive: [WORDMERGE]
    run_order: 10
    steps:
      - shell: for n in 1 2 3 4 5; do echo "generated letter $n"; sleep 1; done

  demo-reminders:
    <<: *letters
    run_order: 20

  demo-failure:
    description: Fails on purpose, so that there is a hold and a LAN mail to look at
    group: demo
    machine: "MACHINE"
    schedule: {every: 15s}
    workdir: "FOLDER"
    notify: {lan: [admin]}
    steps:
      - shell: |
          echo "looking for the vendor's statement"
          cat statement.txt
