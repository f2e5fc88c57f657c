"""The factory's tasks are in Harbor's format."""

import unittest

from harbor.models.task.task import Task

from kit import REPOSITORY


class Tasks(unittest.TestCase):
    def test_harbor_loads_every_task(self):
        folders = sorted((REPOSITORY / "bins/factory/tasks").glob("*/"))
        self.assertTrue(folders, "there are no tasks")
        for folder in folders:
            with self.subTest(folder.name):
                self.assertTrue(Task.is_valid_dir(folder))
                task = Task(folder)
                self.assertTrue(task.instruction.strip())
                self.assertTrue(task.paths.test_path.is_file())
