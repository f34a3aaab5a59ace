from django.db import models


class Note(models.Model):
    about = models.TextField()
    text = models.TextField()
