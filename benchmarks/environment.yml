# The peers of the benchmarks, added to the project's environment:
#   micromamba create -y -n gmrf -f environment.yml -f benchmarks/environment.yml
channels:
  - conda-forge
dependencies:
  - pydiso
