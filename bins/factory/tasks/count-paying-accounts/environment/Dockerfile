FROM python:3.12-slim
WORKDIR /app
COPY app/ /app/
RUN python3 -B generate.py && rm generate.py
