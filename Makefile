BIN := .venv/bin
PIP := $(BIN)/python -m pip
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

.PHONY: setup demo test test-slow lint docs minkowski FORCE

setup: .venv/installed

# The script runs every time, but rewrites this file only if .venv is absent or has another Python version.
.venv/pyvenv.cfg: FORCE
	@sh tools/create_venv.sh

# The OpenCV builds that MMAction2 and MediaPipe require need libGL. Without it, the headless build replaces them.
.venv/installed: .venv/pyvenv.cfg pyproject.toml setup.py constraints.txt
	$(PIP) install -q -c constraints.txt -e ".[dev,formats,video]"
	$(BIN)/python -c "import cv2" 2>/dev/null || { \
		$(PIP) uninstall -q -y opencv-python opencv-contrib-python opencv-python-headless && \
		$(PIP) install -q -c constraints.txt opencv-python-headless; }
	$(BIN)/python -m compileall -q mmskel mmskel_ext
	touch $@

demo: setup
	$(BIN)/mmskel demo

test: setup
	$(PYTEST)

test-slow: setup
	$(PYTEST) -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/mkdocs build --strict

minkowski: setup
	$(BIN)/python tools/build_minkowski.py
