description: Finds the problems in a folder of notes, drops the repeats, and sums them up.
inputs:
  folder: {type: string, default: examples/data/notes, description: A folder of documents}
steps:
  - id: documents
    read: "{{ inputs.folder }}"

  # No prompt sees more than a piece of one document, or one batch of problems.
  - id: cut
    for_each: steps.documents.output
    template: {path: "{{ item.path }}", piece: "{{ item.text | chunks(400, 40) }}"}
  - id: extract
    for_each: steps.cut.output | explode('piece')
    prompt: |
      List each problem that these notes report: the thing, and what is wrong with it.

      {{ item.piece }}
    examples:
      - prompt: |
          List each problem that these notes report: the thing, and what is wrong with it.

          Notes from the shop. People tell us that the door sticks. One added that the shelves are empty.
        reply: {problems: [{thing: door, fault: sticks}, {thing: shelves, fault: empty}]}
    fields: {problems: [{thing: string, fault: string}]}
  - id: distinct
    template: "{{ steps.extract.output | map(attribute='problems') | flatten | unique(attribute='thing') }}"
  - id: summarise
    for_each: steps.distinct.output | batch(25)
    prompt: |
      Customers reported these problems:
      {% for problem in item -%}
      - {{ problem.thing }}: {{ problem.fault }}
      {% endfor %}
      Sum this up for a manager in one short sentence that begins with "Customers".

  - id: report
    template: |
      # What customers reported

      {{ steps.summarise.output | join('\n\n') }}

      {% for problem in steps.distinct.output -%}
      - {{ problem.thing }}: {{ problem.fault }}
      {% endfor %}
  - id: save
    write: out/summary.md
