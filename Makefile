PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH):/usr/sbin:$(CURDIR)/build/tools/bin

DEMO := build/demo
DEMO_MODEL := hf://timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf/model.safetensors
DEMO_SHA256 := 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612
PHOTOS := $(addprefix $(CURDIR)/web/photos/,cat.jpg coffee.jpg)
SOURCES := $(shell find agent web/src -name '*.py' -o -name '*.wat' -o -name '*.js') web/tools/package-lock.json
VENV := .venv/installed
NPM := web/node_modules/.package-lock.json web/tools/node_modules/.package-lock.json
PEERS := ci/bench/peers/node_modules/.package-lock.json
RECIPES := $(patsubst %,build/recipes/%/dist/release.json,selfie face face-mesh hands pose face-mesh-alone pose-alone)

.PHONY: bench-ready bench-exports tools matrix detr sizes processors yolo openvino run demo test all-tests quick quick-tests lint bench browser

run: browser $(DEMO)/dist/release.json
	cd $(DEMO) && tierwise run $(PHOTOS) --tier webgpu --tier webgl --tier wasm --tier low-memory

# The page has each recipe built when it is first chosen.
demo: $(VENV)
	.venv/bin/python -m ci.demo $(if $(PORT),--port $(PORT))

# One worker more than there are cores fills the time in which tests wait.
PYTEST := .venv/bin/pytest --dist loadfile --no-loadscope-reorder

test:
	$(MAKE) --jobs=4 all-tests lint

all-tests: tools $(NPM)
	$(PYTEST) -n 3 $(PYTEST_FLAGS)

matrix: browser $(DEMO)/dist/release.json
	cd $(DEMO) && tierwise matrix

# After the browser, since apt runs once at a time.
tools: browser
	@sh ci/install-tools.sh

quick:
	$(MAKE) --jobs=2 quick-tests lint

quick-tests: $(VENV) $(NPM)
	$(PYTEST) -n 2 -m "not slow"

lint: $(VENV) $(NPM)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo --cache-dir build/import-linter
	cd web && npm run --silent lint

bench: bench-ready
	.venv/bin/python -m ci.bench $(ONLY)

bench-ready: browser $(NPM) $(PEERS) $(DEMO)/dist/release.json $(RECIPES)

# With these, the benchmark `models` also times networks that need PyTorch to export.
bench-exports: build/convert-venv/installed
	build/convert-venv/bin/pip install --quiet ultralytics onnxslim
	cd build && PYTHONPATH=.. convert-venv/bin/python -m ci.bench.exports

build/recipes/%/dist/release.json: $(SOURCES) $(wildcard web/recipes/*.toml) ci/bench/projects.py ci/bench/bundles.py $(VENV)
	.venv/bin/python -m ci.bench.projects $*

browser: $(VENV)
	@sh ci/install-chromium.sh

# PyTorch is gigabytes, so it gets an environment of its own.
detr: browser build/convert-venv/installed
	build/convert-venv/bin/python -m ci.detr

sizes: build/convert-venv/installed
	build/convert-venv/bin/pip install --quiet ultralytics onnxslim
	build/convert-venv/bin/python -m ci.sizes

yolo: build/convert-venv/installed
	build/convert-venv/bin/pip install --quiet ultralytics onnxslim
	build/convert-venv/bin/python -m ci.yolo

processors: build/convert-venv/installed
	build/convert-venv/bin/pip install --quiet ultralytics
	build/convert-venv/bin/python -m ci.processors

build/convert-venv/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[convert]'
	touch $@

# onnxruntime-openvino takes the place of onnxruntime, so it needs an environment of its own too.
openvino: $(DEMO)/dist/release.json build/openvino-venv/installed
	.venv/bin/python -m ci.openvino build/openvino-venv/bin/python

build/openvino-venv/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --editable '.[native]'
	$(@D)/bin/pip uninstall --quiet --yes onnxruntime
	$(@D)/bin/pip install --quiet onnxruntime-openvino
	touch $@

# pip would compile the packages on one core, and their own tests too.
$(VENV): pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --editable '.[dev]'
	-.venv/bin/python -m compileall -qq -j 0 -x /tests/ .venv/lib
	touch $@

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

$(DEMO)/tierwise.toml: | $(VENV)
	.venv/bin/tierwise init $(DEMO) --model $(DEMO_MODEL) --task classify
	@grep -q $(DEMO_SHA256) $@ || { rm $@; echo "The demo model is not the pinned one."; exit 1; }

$(DEMO)/dist/release.json: $(DEMO)/tierwise.toml $(SOURCES) $(VENV)
	cd $(DEMO) && tierwise build
