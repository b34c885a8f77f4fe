description: Plans, builds, tests and reviews a change to a repository, and leaves it on a branch once a person agrees.
inputs:
  repo: {type: string, description: The path or URL of a git repository}
  task: {type: string, description: What to change}
  test: {type: string, default: python3 -m unittest, description: The command that runs the repository's tests}
  branch: {type: string, default: wf/change, description: The branch to leave the change on}
env:
  REPO: "{{ inputs.repo }}"
  BRANCH: "{{ inputs.branch }}"
timeout: 2h
steps:
  - id: clone
    # With --no-local the clone shares no file with the original, so no agent can damage that.
    run: |
      set -e
      clone="$PWD/repo"
      rm -rf "$clone"
      cd "$WF_PROJECT"
      git check-ref-format "refs/heads/$BRANCH" || { echo "$BRANCH cannot name a branch" >&2; exit 1; }
      git clone --quiet --no-local -- "$REPO" "$clone"
      if git -C "$clone" show-ref --quiet --verify "refs/remotes/origin/$BRANCH"; then
        echo "The branch $BRANCH exists already. Name another with -i branch=..." >&2; exit 1
      fi
      git -C "$clone" rev-parse HEAD

  - id: planning
    repeat:
      max: 3
      until: steps.plan_review.output.decision == "approve"
      steps:
        - id: plan
          agent: builder
          prompt: |
            Write a plan to plan.md for this task on the repository in repo/. Change no code yet.

            {{ inputs.task }}
            {% if last %}
            A reviewer rejected the plan that is there: {{ last.plan_review.output.feedback }}
            {% endif %}
          fields: {summary: string}
          files: {plan: plan.md}
        - id: plan_review
          agent: reviewer
          prompt: |
            Review the plan in plan.md against the repository in repo/ and this task:

            {{ inputs.task }}
          fields: {decision: [approve, reject], feedback: string}

  - id: building
    repeat:
      max: 3
      until: steps.tests.status == "succeeded" and steps.code_review.output.decision == "approve"
      steps:
        - id: build
          agent: builder
          prompt: |
            Carry out plan.md in repo/, with tests. They are run with: {{ inputs.test }}
            {% if last and last.tests.error %}
            The tests fail: {{ last.tests.error }}
            {% elif last %}
            A reviewer rejected the change: {{ last.code_review.output.feedback }}
            {% endif %}
          fields: {summary: string}
        - id: tests
          run: cd repo && sh -c "$TEST"
          env: {TEST: "{{ inputs.test }}", PYTHONDONTWRITEBYTECODE: "1"}
          sandbox: true
          timeout: 20m
          continue_on_error: true
        - id: code_review
          if: steps.tests.status == "succeeded"
          agent: reviewer
          prompt: |
            Review all that has changed in repo/ since commit {{ steps.clone.output }}, new files too, against this task:

            {{ inputs.task }}
          fields: {decision: [approve, reject], feedback: string}

  # Agents could write the clone's hooks and settings, so git runs there only in the sandbox.
  - id: commit
    run: |
      set -e
      cd repo
      git config user.name >/dev/null || git config user.name wf
      git config user.email >/dev/null || git config user.email wf@localhost
      git add --all
      git diff --cached --quiet || git commit --quiet --message "$MESSAGE"
      git bundle create --quiet ../change.bundle HEAD
      git diff --stat "$BASE" HEAD
    env: {MESSAGE: "{{ steps.build.output.summary or inputs.task }}", BASE: "{{ steps.clone.output }}"}
    sandbox: true
    files: {bundle: change.bundle}

  - id: sign_off
    approve: |
      Leave this change on the branch {{ inputs.branch }}? It is in {{ run.workspace }}/repo.
      {{ steps.build.output.summary }}
      {{ steps.commit.output }}

  - id: branch
    run: |
      set -e
      clean=$(mktemp -d)
      trap 'rm -rf "$clean"' EXIT
      cd "$WF_PROJECT"
      git init --quiet --bare "$clean"
      git --git-dir "$clean" fetch --quiet "$BUNDLE" HEAD
      git --git-dir "$clean" push --quiet -- "$REPO" "FETCH_HEAD:refs/heads/$BRANCH"
      echo "$BRANCH"
    env: {BUNDLE: "{{ run.files.bundle }}"}
