# Serves Frigate's ONNX detector from tkd. Save it beside Frigate's own Compose file, as
# docker-compose.override.yml. docs/containers.md says how to make /srv/tkd.
services:
  frigate:
    volumes:
      - /srv/tkd:/opt/tkd:ro
    environment:
      PYTHONPATH: /opt/tkd/tkclient/_startup
      TKD_SOCKET: /opt/tkd/tkd.sock
      TKD_FALLBACK: "1"
      TKD_PRIORITY: high
