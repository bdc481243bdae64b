"""Why a session is stuck, and which remedy loses least. It only reads."""
