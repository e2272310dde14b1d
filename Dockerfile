# Any image with Python 3.11 or newer, pip, CA certificates and a shell (the preStop hook uses it).
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS dependencies
COPY requirements/runtime.txt /tmp/runtime.txt
RUN python3 -m venv --without-pip /opt/willrun \
 && python3 -m pip --python /opt/willrun/bin/python install --quiet --no-cache-dir \
      --require-hashes --only-binary :all: --requirement /tmp/runtime.txt

# The source is copied in, since building a wheel would take tools that the lock does not cover.
FROM ${BASE_IMAGE} AS source
COPY webhook /app/webhook
# Compiled now, as pip does for the rest: a read-only root would compile it again on every start.
RUN python3 -m compileall -q --invalidation-mode unchecked-hash /app \
 && printf '%s\n' '#!/opt/willrun/bin/python' 'from webhook._cli.main import main' 'main()' > /app/willrun \
 && chmod -R a+rX /app \
 && chmod a+x /app/willrun

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="willrun" \
      org.opencontainers.image.description="A Kubernetes admission webhook: if the cluster admits it, it starts." \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=dependencies /opt/willrun /opt/willrun
COPY --from=source /app /app
COPY LICENSE /app/
# /tmp is the one folder that it writes to.
ENV PATH=/app:/opt/willrun/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp PYTHONUNBUFFERED=1
# By number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["willrun"]
CMD ["serve"]
