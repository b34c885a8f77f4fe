description: Audits files and a database for personal data. Patterns find it, and a model judges only the findings.
inputs:
  folder: {type: string, default: examples/data/company/files, description: The files to scan}
steps:
  - id: files
    read: "{{ inputs.folder }}"
  - id: tables
    needs: []
    read: {sql: "sqlite:///examples/data/company/shop.db"}
  - id: findings
    input: "{{ steps.files.output + steps.tables.output }}"
    match: personal_data

  - id: judge
    for_each: steps.findings.output
    prompt: "Is this about a customer, or about the company itself? {{ item.context }}"
    examples:
      - prompt: Is this about a customer, or about the company itself? Our help desk answers on +44 20 7946 0000.
        reply: {about: company}
      - prompt: Is this about a customer, or about the company itself? The buyer left his number, +44 20 7946 0958.
        reply: {about: customer}
    fields: {about: [customer, company]}
    merge: true

  # The report says where the data is, and does not repeat it.
  - id: report
    template: |
      # Personal data audit

      | Kind | About | Where |
      |---|---|---|
      {% for finding in steps.judge.output -%}
      | {{ finding.rule }} | {{ finding.about }} | {{ finding.where.items() | map('join', ' ') | join(', ') }} |
      {% endfor %}
  - id: save
    write: out/audit.md
