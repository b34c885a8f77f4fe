description: Finds the article that a notice is about, and deletes it if the model says that its subject has ended.
inputs:
  notice: {type: string, default: "The car park has closed for good."}
store: articles
steps:
  - id: nearest
    store: {op: search, query: "{{ inputs.notice }}", limit: 1}
  - id: judge
    for_each: steps.nearest.output
    prompt: |
      Article: {{ item.text }}
      Notice: {{ inputs.notice }}
      Has what the article describes ended, or does it continue?
    examples:
      - prompt: |
          Article: The canteen opens at 12.
          Notice: The canteen has new chairs.
          Has what the article describes ended, or does it continue?
        reply: {state: continues}
      - prompt: |
          Article: A shuttle runs to the station.
          Notice: The shuttle has been shut down.
          Has what the article describes ended, or does it continue?
        reply: {state: ended}
    fields: {state: [ended, continues]}
    merge: true
  - id: remove
    store: {op: delete, data: "{{ steps.judge.output | selectattr('state', '==', 'ended') }}"}
