import base64
import json


def after(row):
    return base64.urlsafe_b64encode(json.dumps(row["updated_at"]).encode()).decode()


def position(cursor):
    return json.loads(base64.urlsafe_b64decode(cursor)) if cursor else -1
