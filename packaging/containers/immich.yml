# Serves Immich's machine learning from tkd. Save it beside Immich's own Compose file, as
# docker-compose.override.yml. docs/containers.md says how to make /srv/tkd.
services:
  immich-machine-learning:
    volumes:
      - /srv/tkd:/opt/tkd:ro
    environment:
      # The image's own PYTHONPATH comes second.
      PYTHONPATH: /opt/tkd/tkclient/_startup:/usr/src
      TKD_SOCKET: /opt/tkd/tkd.sock
      TKD_FALLBACK: "1"
      TKD_PRIORITY: low
