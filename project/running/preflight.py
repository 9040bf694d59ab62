"""Mistakes that would leave the product looking healthy while it sends nothing."""

import logging

import redis
from django.core.management import CommandError

from partners.management.inputs import require_encryption_key
from payouts.jobs.queues import CALLS_QUEUE, queue

log = logging.getLogger(__name__)


def check_before_working() -> None:
    require_encryption_key()
    try:
        queue(CALLS_QUEUE).connection.ping()
    except (redis.AuthenticationError, redis.ResponseError) as error:
        raise CommandError(f"REDIS_URL: Redis refused it: {error}") from None
    except ValueError:
        raise CommandError("REDIS_URL: Its port or its options are not valid.") from None
    except redis.RedisError as error:
        log.error("Nothing is sent until the Redis at REDIS_URL answers: %s", error)
