# Needs Python 3 and make. uv goes into .tools/ if it is missing, and finds or fetches Python 3.14.
PYTHON ?= python3
UV ?= $(or $(shell command -v uv),$(CURDIR)/.tools/bin/uv)
RUN = "$(UV)" run --frozen --all-extras
# Bytecode is cached on first import. Without the cache, each import of TensorFlow takes 15 s.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check test-controllers controllers test-install bundle uv

demo: uv
	"$(UV)" run --frozen --no-dev --extra demo fieldcast demo

test: uv
	$(RUN) pytest -n auto --maxprocesses 4 --dist loadfile

check: uv
	"$(UV)" lock --check
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

test-controllers: controllers
	$(RUN) pytest tests/integration/controllers

# Node-RED (needs Node.js) and Home Assistant. `make test` skips their tests until they are here.
controllers: uv
	npm install --no-audit --no-fund --prefix .tools/node-red node-red@5
	"$(UV)" venv --allow-existing .tools/home-assistant
	"$(UV)" pip install --quiet --no-config --python .tools/home-assistant \
	  -r tests/integration/controllers/home-assistant.txt

# Installs the project outside the checkout and for other architectures. Needs the network: see .ci/run.
test-install: uv
	$(RUN) pytest -n 2 --dist loadfile --durations 10 tests/install

# For a gateway without a network: see docs/deploying.md.
bundle: uv
	"$(UV)" run --no-project deploy/bundle.py $(ARGS)

# From /, because pyenv would take .python-version to mean this Python too.
uv:
	@command -v "$(UV)" >/dev/null || { \
	  cd / && $(PYTHON) -m venv "$(CURDIR)/.tools" && "$(CURDIR)/.tools/bin/pip" install --quiet uv; }
