from webhook._registry.concurrency.single_flight import RECALL_SECONDS

__all__ = ["RECALL_SECONDS"]
