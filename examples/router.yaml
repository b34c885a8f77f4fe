description: Lets a model choose the pipeline that serves a request, and says so when none does.
inputs:
  request: {type: string, default: Which of our product reviews are negative?, description: What you want done}
steps:
  - id: choose
    system: |
      Choose the tool for each request.
      reviews: tells how customers feel about products.
      summary: sums up notes and documents.
      other: anything else.
    examples:
      - {prompt: Sum up the notes of this week., reply: {tool: summary}}
      - {prompt: Order a taxi to the station., reply: {tool: other}}
      - {prompt: "Do customers like our products?", reply: {tool: reviews}}
      - {prompt: "What is the capital of Peru?", reply: {tool: other}}
      - {prompt: Label the reviews as positive or negative., reply: {tool: reviews}}
      - {prompt: "Which problems do the documents report?", reply: {tool: summary}}
    prompt: "{{ inputs.request }}"
    fields: {tool: [reviews, summary, other]}
    continue_on_error: true
  - id: route
    template: "{{ steps.choose.output.tool if steps.choose.output else 'other' }}"

  - id: reviews
    if: steps.route.output == "reviews"
    call: reviews
  - id: summary
    if: steps.route.output == "summary"
    call: summary

  - id: answer
    template: >-
      {{ steps.reviews.output or steps.summary.output
         or "No pipeline here serves that. Ask about the reviews, or for a summary of the notes." }}
