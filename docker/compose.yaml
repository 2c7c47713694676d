name: cellsense

x-image: &image
  image: cellsense-live
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  service:
    <<: *image
    environment:
      CELLSENSE_TOKEN: ${CELLSENSE_TOKEN:-}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    # After a restart, the service resumes any interrupted acquisition.
    restart: unless-stopped

  # docker compose run --rm cli analyze /input/cells.tif --out /data/cells
  cli:
    <<: *image
    profiles: [cli]
    command: ["--help"]
    healthcheck: {disable: true}
    volumes: ["data:/data", "${CELLSENSE_INPUT:-.}:/input:ro"]

volumes:
  data:
