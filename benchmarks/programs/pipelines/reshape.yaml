steps:
  - id: tickets
    read: tickets.csv
  - id: titles
    for_each: steps.tickets.output
    template: {id: "{{ item.id }}", title: "{{ item.text[:20] | upper }}"}
  - id: save
    write: titles.jsonl
