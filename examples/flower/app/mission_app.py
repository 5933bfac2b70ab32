"""The Flower app. To train your own model, pass the same factory to both: `server_app(model=...)`."""

from fedflight.flower import client_app, server_app

server = server_app()
client = client_app()
