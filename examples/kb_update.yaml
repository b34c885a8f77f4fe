description: Finds the article that a change is about, and has the model rewrite it. Run kb_create first.
inputs:
  change: {type: string, default: "Paid holiday is now 28 days a year."}
store: articles
steps:
  - id: nearest
    store: {op: search, query: "{{ inputs.change }}", limit: 1}
  - id: rewrite
    for_each: steps.nearest.output
    prompt: |
      Article: {{ item.text }}
      Change: {{ inputs.change }}
      Rewrite the article with this change. Keep the rest.
    examples:
      - prompt: |
          Article: The canteen opens at 12. It serves soup and salad.
          Change: The canteen now opens at 11.
          Rewrite the article with this change. Keep the rest.
        reply: {text: The canteen opens at 11. It serves soup and salad.}
    fields: {text: string}
    merge: true
    overwrite: true
  - id: keep
    store: {op: update}
