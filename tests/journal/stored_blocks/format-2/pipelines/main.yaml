steps:
  - id: tickets
    read: tickets.csv
  - id: each
    for_each: steps.tickets.output
    key: id
    tolerate: 1
    steps:
      - {id: label, prompt: "Which team? {{ item.text }}", fields: {team: [billing, bug]}}
      - id: copies
        for_each: [1, 2]
        run: echo once >> "$WF_PROJECT/ran.txt"; echo copied
      - id: tries
        repeat:
          max: 3
          until: steps.test.status == 'succeeded'
          steps:
            - id: test
              run: echo once >> "$WF_PROJECT/ran.txt"; test $ROUND = 2
              env: {ROUND: "{{ round }}"}
              continue_on_error: true
      - {id: gate, approve: "Send to {{ steps.label.output.team }}?"}
    output: {team: "{{ steps.label.output.team }}"}
    merge: true
