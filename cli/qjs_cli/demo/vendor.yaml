# Programs of the demo firm's own that count, export and import. The vendor is a script, and its answers are generated.
programs:
  kworktype:
    description: Counts the files to work, by type of work
    steps:
      - report:
          connection: demo-firm
          format: xlsx
          query: |
            select code as "Work type", count(distinct ourfile) as "Files", count(*) as "Tasks",
                   min(duedate) as "Oldest"
            from deadline join debt using (ourfile)
            where not done and cdate is null and duedate <= :today group by code order by code

  arunexport:
    description: Writes a request for a bankruptcy search on each large open account
    params: [request]
    steps:
      - export:
          connection: demo-firm
          query: |
            select ourfile, name, state, zip from debt join dname using (ourfile)
            where code = '1' and cdate is null and balance > 18000 order by ourfile
          file: demo/search/request-${param:request}.csv

  avendorinex:
    description: Loads a vendor's answers, and fires the rules of CASEINFO for their accounts
    params: [vendor]
    steps:
      - load:
          file: demo/search/${param:vendor}-*.csv
          connection: demo-firm
          table: dsearch
          create: true
          key: [ourfile]
          archive: demo/search/loaded
          rejected: demo/search/rejected
          follow_up: {trigger: CASEINFO}

jobs:
  demo-worktypes:
    description: Counts the work types, into a file of the run
    group: demo
    machine: "MACHINE"
    schedule: {daily: "07:30"}
    run: do kworktype in day

  demo-search-export:
    group: demo
    machine: "MACHINE"
    schedule: {weekly: wed, time: "05:00"}
    run: do arunexport in autorun with 501

  demo-search-vendor:
    description: Stands in for the vendor, and generates an answer for every tenth account
    group: demo
    machine: "MACHINE"
    run_if_done: [demo-search-export]
    workdir: "FOLDER"
    steps:
      - shell: |
          cd search
          awk -F, -v run="$QJS_RUN" '
            NR == 1 { print "ourfile,chapter,casenumber" }
            NR % 10 == 2 { print $1 ",7,GENERATED-" run "-" NR }' request-501.csv > .draft
          mv .draft "CASE_INFO-$QJS_RUN.csv"

  demo-search-import:
    group: demo
    machine: "MACHINE"
    run_if_done: [demo-search-vendor]
    run: DO avendorinex WITH "CASE_INFO" IN autorun

rules:
  demo-bankruptcy:
    group: demo
    trigger: SYSTEM.CASEINFO
    condition: not hastask('BANKRUPT')
    actions:
      - add_task: {code: BANKRUPT}
      - note: The generated search found a bankruptcy
