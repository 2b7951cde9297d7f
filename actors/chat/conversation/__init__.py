"""What a person and an agent say to each other: routing, attachments, the queue, turns and child chats."""
