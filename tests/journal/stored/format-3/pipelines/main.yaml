inputs:
  greeting: {type: string}
budget: {calls: 10}
steps:
  - id: tickets
    template: [{id: "007", text: The café charged me twice}, {id: "008", text: Logins are failing}]
  - id: label
    for_each: steps.tickets.output
    prompt: "Which team? {{ item.text }}"
    fields: {team: [billing, bug]}
    merge: true
  - id: keep
    store: {name: teams, op: create}
  - id: note
    run: echo once >> "$WF_PROJECT/ran.txt"; echo noted > note.txt; echo done
    files: {note: note.txt}
  - id: gate
    approve: Send them?
  - id: last
    run: [cat, "{{ run.files.note }}"]
output: ["{{ inputs.greeting }}", "{{ steps.label.output }}", "{{ steps.last.output }}"]
