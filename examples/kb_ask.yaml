description: Answers a question from the knowledge base, and names its sources. Run kb_create first.
inputs:
  question: {type: string, default: "How long is my vacation?"}
store: articles
steps:
  # No article has the word "vacation": the store's embedding model finds the one on holidays.
  - id: sources
    store: {op: search, query: "{{ inputs.question }}", limit: 2}
  - id: answer
    if: steps.sources.output
    prompt: |
      {% for article in steps.sources.output -%}
      {{ article.text }}
      {% endfor %}
      Answer from the text above, in one sentence: {{ inputs.question }}
output:
  answer: "{{ steps.answer.output or 'The knowledge base is empty. Run kb_create first.' }}"
  sources: "{{ steps.sources.output | map(attribute='id') }}"
