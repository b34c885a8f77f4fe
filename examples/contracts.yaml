description: Puts the clauses of a folder of contracts into a sheet, each with its page.
inputs:
  folder: {type: string, default: examples/data/contracts}
steps:
  - id: contracts
    read: "{{ inputs.folder }}"
    tolerate: 5%
  - id: clauses
    for_each: steps.contracts.output
    agent: clerk
    prompt: |
      Quote the sentence that names the governing law, and the one on ending the contract early.
      Give null for one that the contract lacks.

      {{ item.text }}
    fields: {law: "quote?", ending: "quote?"}
    merge: true
    tolerate: 5%
  - id: rows
    for_each: steps.clauses.output
    where: item.path or item._error  # Naming `_error` lets the failed rows in.
    template:
      file: "{{ item.path }}"
      law: "{{ item.law | default(none) }}"
      ending: "{{ item.ending | default(none) }}"
      problem: "{{ item._error | default(none) }}"
  - id: save
    write: out/clauses.xlsx
