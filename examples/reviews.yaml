description: Finds the sentiment, product and price in each review.
inputs:
  file: {type: string, default: examples/data/reviews.csv, description: A CSV file with a column named review}
steps:
  - id: rows
    read: "{{ inputs.file }}"
  - id: label
    for_each: steps.rows.output
    prompt: |
      Give the sentiment of this review, the product that it is about, and its price.

      Review: {{ item.review }}
    fields: {sentiment: [positive, negative], product: string, price: number}
    merge: true
  - id: save
    write: out/reviews.csv
