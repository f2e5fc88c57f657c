FROM python:3.12-slim
RUN apt-get update && apt-get install -y --no-install-recommends git
WORKDIR /app
COPY app/ /app/
RUN python3 -B generate.py && rm generate.py
