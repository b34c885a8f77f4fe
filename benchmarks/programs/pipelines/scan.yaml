steps:
  - id: tickets
    read: tickets.csv
  - id: findings
    match: personal_data
  - id: save
    write: findings.jsonl
