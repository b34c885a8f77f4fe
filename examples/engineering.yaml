description: Plans, builds, tests and reviews a change to a repository, and pushes it to a branch once a person agrees.
inputs:
  repo: {type: string, description: The path or URL of a git repository}
  task: {type: string, description: What to change}
  test: {type: string, default: python3 -m unittest, description: The command that runs the repository's tests}
  branch: {type: string, default: wf/change, description: The branch to push the change to}
timeout: 2h
steps:
  - id: code
    checkout: {git: "{{ inputs.repo }}"}

  - id: planning
    repeat:
      max: 3
      until: steps.plan_review.output.decision == "approve"
      steps:
        - id: plan
          agent: builder
          access: read
          prompt: |
            Write a plan for this task on the repository in your folder.

            {{ inputs.task }}
            {% if last %}
            A reviewer rejected this plan: {{ last.plan.output.plan }}
            The reason: {{ last.plan_review.output.feedback }}
            {% endif %}
          fields: {plan: string}
        - id: plan_review
          agent: reviewer
          access: read
          prompt: |
            Review a plan against the repository in your folder and this task: {{ inputs.task }}

            {{ steps.plan.output.plan }}
          fields: {decision: [approve, reject], feedback: string}

  - id: building
    repeat:
      max: 3
      until: steps.tests.status == "succeeded" and steps.code_review.output.decision == "approve"
      steps:
        - id: build
          agent: builder
          prompt: |
            Carry out this plan, with tests. They are run with: {{ inputs.test }}

            {{ steps.plan.output.plan }}
            {% if last and last.tests.error %}
            The tests fail: {{ last.tests.error }}
            {% elif last %}
            A reviewer rejected the change: {{ last.code_review.output.feedback }}
            {% endif %}
          fields: {summary: string}
        - id: tests
          run: [sh, -c, "{{ inputs.test }}"]
          env: {PYTHONDONTWRITEBYTECODE: "1"}
          timeout: 20m
          continue_on_error: true
        - id: code_review
          if: steps.tests.status == "succeeded"
          agent: reviewer
          access: read
          prompt: |
            Review a change against this task: {{ inputs.task }}

            {{ steps.tests.diff }}
          fields: {decision: [approve, reject], feedback: string}

  - id: sign_off
    approve: "Push this to the branch {{ inputs.branch }}? {{ steps.build.output.summary }}"
    timeout: 3d

  - id: ship
    push: {branch: "{{ inputs.branch }}", message: "{{ steps.build.output.summary or inputs.task }}"}
