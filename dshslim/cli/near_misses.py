"""What a person may have meant by a word that is no command."""

import difflib
from collections.abc import Sequence

from dshslim.amounts import plain

# What other programs, and Chinese, call these commands.
_OTHER_WORDS = {
    "ls": "list sessions dir show 列表 列出 会话",
    "rollback": "undo revert restore 撤销 回滚 恢复 还原",
    "slim": "shrink compact compress trim cut clean reduce 瘦身 压缩 裁剪",
    "doctor": "diagnose fix health status 诊断",
    "repair": "mend 修复",
    "search": "find grep recall 搜索 查找",
    "export": "dump save 导出",
    "overview": "info 概览",
    "analyze": "stats 分析",
    "backup": "备份",
    "backups": "prune 清理",
    "check": "validate 检查",
    "verify": "验证",
    "watch": "monitor 监视",
    "report": "html 报告",
    "plugin install": "install 安装",
    "--help": "help 帮助",
    "--version": "version 版本",
}
# A word that was taken for a session's name.
NO_NAMES = {
    ("slim", "all"): "slim --all",
    ("doctor", "fix"): "doctor --fix",
    ("doctor", "all"): "doctor",
    ("backup", "prune"): "backups prune",
    ("backup", "list"): "backups",
    ("backups", "list"): "backups",
}


def commands_like(typed: str, commands: Sequence[str]) -> list[str]:
    """By another word for it, else by its start, else by spelling."""
    word = plain(typed).lower()
    meanings = {other: command for command, others in _OTHER_WORDS.items() for other in others.split()}
    meanings |= {command: command for command in commands}
    if word in meanings:
        return [meanings[word]]
    begun = [command for command in commands if word and command.startswith(word)]
    return begun or [meanings[close] for close in difflib.get_close_matches(word, meanings, n=1, cutoff=0.7)]
