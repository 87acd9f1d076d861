# A watched folder and Docimport, fed with generated documents.
docimports:
  DEMO:
    files: demo/scans/*.txt
    named: "{account}_*"
    delete: true
    settle: 1s

jobs:
  demo-scanner:
    description: Drops a generated letter, and a file that fits no rule, into a watched folder
    group: demo
    machine: "MACHINE"
    schedule: {every: 1m}
    workdir: "FOLDER"
    steps:
      - shell: |
          mkdir -p scans
          echo "A generated letter, scanned at $(date)" > "scans/00000001_letter-$QJS_RUN.txt"
          [ -e scans/unknown ] || echo "A generated stray file" > scans/stray.dat

  demo-docimport:
    description: Files each scanned letter under its account, as soon as it has settled
    group: demo
    machine: "MACHINE"
    watch: {files: demo/scans/*.txt, settle: 2s, set_aside: demo/scans/unknown}
    run: do Docimport with "DEMO"
