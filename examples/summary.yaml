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
      List each problem that these notes report, in a few words.

      {{ item.piece }}
    examples:
      - prompt: |
          List each problem that these notes report, in a few words.

          Notes from the shop. People tell us that the door sticks. One added that the heating is too loud.
        reply: {problems: [door sticks, heating is too loud]}
    fields: {problems: "string[]"}
  - id: distinct
    template: "{{ steps.extract.output | map(attribute='problems') | flatten | unique }}"
  - id: summarise
    for_each: steps.distinct.output | batch(25)
    prompt: |
      Customers reported these problems: {{ item | join('; ') }}.

      Write one sentence that tells a manager about all of these problems.

  - id: report
    template: |
      # What customers reported

      {{ steps.summarise.output | join('\n\n') }}

      {% for problem in steps.distinct.output -%}
      - {{ problem }}
      {% endfor %}
  - id: save
    write: out/summary.md
