description: Fills the knowledge base with an article for each document. The model writes the titles.
inputs:
  folder: {type: string, default: examples/data/handbook, description: A folder of short documents}
store: articles
steps:
  - id: documents
    read: "{{ inputs.folder }}"
  - id: titled
    for_each: steps.documents.output
    prompt: |
      Give this text a title of two or three words.

      {{ item.text }}
    examples:
      - prompt: |
          Give this text a title of two or three words.

          The canteen opens at 12. It serves soup and salad.
        reply: {title: Canteen hours}
    fields: {title: string}
    merge: true
  - id: articles
    for_each: steps.titled.output
    template: {id: "{{ item.path.split('/') | last }}", title: "{{ item.title }}", text: "{{ item.text | trim }}"}
  - id: keep
    store: {op: upsert}
