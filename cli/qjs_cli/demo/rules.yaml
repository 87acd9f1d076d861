# The demo firm's accounts and rules. Its data is generated. `qjs up --demo` fills in MACHINE and URL.
connections:
  demo-firm: {url: "URL"}

accounts:
  connection: demo-firm
  table: debt
  key: ourfile
  selectors:
    dname: dname.code = '1'
    dlegal: dlegal.code = '1'
  notes: {table: dnote, date: ndate, text: note}
  tasks: {table: deadline, code: code, due: duedate, done: done}

jobs:
  demo-idle:
    description: Finds the generated accounts that nobody has worked for 60 days
    group: demo
    machine: "MACHINE"
    schedule: {daily: "02:00"}
    run: do qfilestep with "QFSNOWORK", "empty(debt.cdate) and debt.lwork < date()-60"

  demo-suits:
    description: Steps through a SELECT
    group: demo
    machine: "MACHINE"
    run: >-
      do qfilestep with "QFS_SUIT", "select debt.ourfile from debt join dlegal on debt.ourfile = dlegal.ourfile
      and dlegal.code = '1' where dlegal.suitdate >= current_date - 365"

  demo-tasks:
    description: Steps through tasks, so an account with two fires twice
    group: demo
    machine: "MACHINE"
    run: do qfilestep with "ABC_TASK", "deadline.code = 'ABC_TASK' and deadline.done = .f.", "DEADLINE"

rules:
  demo-review-idle:
    description: A large idle balance goes to the review desk
    group: demo
    trigger: SYSTEM.QFSNOWORK
    order: 10
    condition: debt.balance > 500 and not hastask('REVIEW')
    actions:
      - set: {debt.desk: "'REVIEW'", debt.touches: debt.touches + 1}
      - note: "No work since {dtoc(debt.lwork)}"
      - add_task: {code: REVIEW, due: date() + 3}

  demo-close-small:
    description: A small idle balance is closed
    group: demo
    trigger: SYSTEM.QFSNOWORK
    order: 20
    condition: debt.balance < 75
    actions:
      - set: {debt.cdate: date(), debt.statid: "'CLOSED'"}
      - note: "Closed with {transform(debt.balance, '999.99')} owing from {dname.name}"
      - complete_task: CALL

  demo-suit-note:
    group: demo
    trigger: SYSTEM.QFS_SUIT
    condition: empty(dlegal.judgdate)
    actions:
      - note: "Suit filed in {dlegal.leg_state} on {dtoc(dlegal.suitdate)} has no judgment"

  demo-overdue-task:
    group: demo
    trigger: SYSTEM.ABC_TASK
    condition: empty(debt.cdate) and deadline.duedate < date()
    actions:
      - note: "{deadline.code} was due on {dtoc(deadline.duedate)}"
      - set: {deadline.duedate: date() + 7}

  demo-court-date:
    description: Fires when any program changes a court date
    group: demo
    trigger: DLEGAL.COURTDATE
    condition: not empty(dlegal.courtdate)
    actions:
      - delete_task: PREPARE
      - add_task: {code: PREPARE, due: dlegal.courtdate - 7}
      - note: "Court date is now {dtoc(dlegal.courtdate)}"
