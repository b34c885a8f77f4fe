steps:
  - id: found
    store: {name: teams, query: login}
  - id: label
    for_each: steps.found.output
    prompt: "Which team? {{ item.text }}"
    fields: {team: [billing, bug]}
