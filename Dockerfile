FROM debian:12-slim

# PostgreSQL's client is for backups. The servers run elsewhere: see compose.yaml.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates postgresql-client python3-venv \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --home-dir /var/lib/payoutdesk payoutdesk \
    && install -d -o payoutdesk -g payoutdesk -m 0700 /var/lib/payoutdesk

# The libraries come first, so that a change of the source does not install them again.
COPY requirements.txt /src/
RUN python3 -m venv /opt/payoutdesk && /opt/payoutdesk/bin/pip install --no-cache-dir -r /src/requirements.txt
COPY . /src/
RUN /opt/payoutdesk/bin/pip install --no-cache-dir --no-deps /src

ENV PATH=/opt/payoutdesk/bin:$PATH PAYOUTDESK_HOME=/var/lib/payoutdesk
USER 10001
WORKDIR /var/lib/payoutdesk
VOLUME /var/lib/payoutdesk
EXPOSE 8000
ENTRYPOINT ["payoutdesk"]
CMD ["serve", "--host", "0.0.0.0"]
