# Copy into .gitlab-ci.yml, and add a schedule. The runner has the device, its driver and Oclgrind.
kreduce:
  tags: [opencl]
  timeout: 5h 30m
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  variables:
    KREDUCE: ./tools/kreduce # a checkout, a wheel, or git+URL
  before_script:
    - python3 -m venv .venv
    - .venv/bin/pip install "$KREDUCE"
    - source .venv/bin/activate
  script:
    - kreduce batch kernels -o reduced --baseline known-bugs.json --budget 5h
  artifacts:
    when: always
    paths: [reduced] # with its hidden files, which hold your sources
    reports:
      junit: reduced/junit.xml
