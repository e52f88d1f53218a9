# One image per PLATFORM (telegram, slack or discord), and one named admin with no platform library.
# BASE needs Python 3.11+ as `python`, with pip.
ARG BASE=python:3.15-slim


# Exports the lock file as requirements with hashes, and builds otw-chat. No build tool is copied out.
# pip is omitted from the requirements: sqlite-utils depends on it, but only its CLI uses it.
FROM $BASE AS build
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 UV_FROZEN=1
ARG EXPORT="uv export --no-dev --no-emit-project --no-emit-package pip"
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN python -c "import tomllib; \
      uv, = (p for p in tomllib.load(open('uv.lock', 'rb'))['package'] if p['name'] == 'uv'); \
      print('uv==' + uv['version'], *('--hash=' + wheel['hash'] for wheel in uv['wheels']))" > uv.txt \
 && pip install --quiet --requirement uv.txt \
 && uv export --only-group build --no-emit-package uv > build.txt \
 && pip install --quiet --ignore-installed --requirement build.txt \
 && mkdir /pins \
 && $EXPORT > /pins/admin.txt \
 && for platform in telegram slack discord; do \
      $EXPORT --extra $platform > /pins/$platform.txt || exit; \
    done
COPY . .
# The wheel is installed here, so that no layer of the image holds both it and its contents.
RUN hatchling build --target wheel --directory /wheel \
 && pip install --quiet --no-deps --no-warn-script-location --root /installed /wheel/*.whl


FROM $BASE
# -B stops pip's own bytecode from being cached in a layer. It still compiles the packages that it installs.
ARG INSTALL="python -B -m pip install --quiet --no-cache-dir --disable-pip-version-check \
    --root-user-action=ignore --no-deps --only-binary=:all:"
ENV OTW_CHAT_STATE=/state/state.db OTW_CHAT_KEY_FILE=/key/key
COPY --from=build /pins /opt/otw-chat
# The official image ships the standard library without bytecode, and a read-only root cannot cache any.
RUN python -m compileall -q \
      -x '/(_pyrepl|curses|ensurepip|idlelib|pydoc_data|site-packages|test|tkinter|turtle|unittest|venv|xmlrpc)' \
      "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && useradd --uid 10001 --no-create-home --no-log-init --shell /usr/sbin/nologin otw-chat \
 && install --directory --owner 10001 --mode 700 /state /key \
 && $INSTALL --requirement /opt/otw-chat/admin.txt
COPY --from=build /installed /

# The four images share every layer above. This one also deletes the base image's pip, and ensurepip, which
# bundles another copy. `pip uninstall` would refuse a pip that the distribution installed.
ARG PLATFORM
RUN $INSTALL --requirement /opt/otw-chat/$PLATFORM.txt \
 && package="$(python -B -c 'import pip; print(pip.__path__[0])')" \
 && stdlib="$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && script="$(command -v pip)" \
 && rm -rf "$package" "$package"-*-info "$stdlib/ensurepip" "$script" "$script"3*
USER 10001
# The publishing workflow adds the version, the revision and the source.
LABEL org.opencontainers.image.title="otw-chat-$PLATFORM" \
      org.opencontainers.image.description="Drive OpenTraderWorld from a Telegram, Slack or Discord DM." \
      org.opencontainers.image.licenses="MIT"
