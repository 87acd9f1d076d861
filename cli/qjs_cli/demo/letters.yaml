# The demo firm's letters, its own programs, and its upkeep. Its data and its templates are generated.
task_groups:
  JUDGMENT:
    description: Notice of a judgment
    tasks: {JUDGLTR: demo/templates/judgment.docx}
    pdf_folder: demo/letters
  REMINDERS:
    description: Reminders, for the mailing vendor
    autoexec: true
    tasks: {LETTER: demo/templates/reminder.docx}
    bundle: demo/mailing/reminders-{dtos(date())}.pdf

programs:
  day2task:
    description: Makes the letters of one task
    params: [task, {vendor: ""}]
    steps:
      - documents: {tasks: "${param:task}"}

  dayautopay:
    description: Follows up the promises to pay that fell due three days ago or more
    steps:
      - qfilestep: {trigger: QFSPTP, table: caseptp, filter: "caseptp.status = 'OPEN' and caseptp.duedate <= date() - 3"}

  solupdate:
    description: Works out the last day to sue on each open account that lacks one
    steps:
      - qfilestep: {trigger: QFSSOL, filter: "empty(debt.cdate) and empty(debt.soldate)"}

jobs:
  demo-judgments:
    description: Makes the judgment letters; needs LibreOffice
    group: demo
    machine: "MACHINE"
    run: do autodocs in autorun with "JUDGMENT"

  demo-task-letters:
    description: Bundles the reminders for a mailing vendor; needs LibreOffice
    group: demo
    machine: "MACHINE"
    run: do day2task in day with "LETTER" ,"HIGHCOT"

  demo-promises:
    description: Marks promises as kept or broken, and asks for a reminder
    group: demo
    machine: "MACHINE"
    schedule: {daily: "04:00"}
    run: do dayautopay in day

  demo-sol:
    description: The statute-of-limitations update
    group: demo
    machine: "MACHINE"
    schedule: {daily: "04:30"}
    run: do SOLUPDATE in statesolq

  demo-backup:
    group: demo
    machine: "MACHINE"
    run: do qbackup in manager with "demo/backup", 3

  demo-pack:
    group: demo
    machine: "MACHINE"
    run: DO qpack IN manager WITH "ALL"

  demo-emailclear:
    group: demo
    machine: "MACHINE"
    schedule: {monthly: first, time: "01:00"}
    run: do emailclear in month

rules:
  demo-sol-date:
    description: The periods are examples, not law
    group: demo
    trigger: SYSTEM.QFSSOL
    order: 10
    actions:
      - set: {debt.soldate: "gomonth(debt.opened, 12 * icase(dname.state = 'NY', 3, dname.state = 'MA', 4, 6))"}

  demo-sol-near:
    group: demo
    trigger: SYSTEM.QFSSOL
    order: 20
    condition: between(debt.soldate, date(), date() + 90) and empty(dlegal.suitdate)
    actions:
      - add_task: {code: SOLREVIEW}
      - note: "The time to sue ends on {dtoc(debt.soldate)}"

  demo-promise-kept:
    group: demo
    trigger: SYSTEM.QFSPTP
    condition: caseptp.paid >= caseptp.amount
    actions:
      - set: {caseptp.status: "'KEPT'"}

  demo-promise-broken:
    group: demo
    trigger: SYSTEM.QFSPTP
    condition: caseptp.paid < caseptp.amount
    actions:
      - set: {caseptp.status: "'BROKEN'"}
      - note: "The promise of {caseptp.amount} by {dtoc(caseptp.duedate)} was not kept"
      - add_task: {code: LETTER}
      - add_task: {code: CALL, due: date() + 1}
