"""The level game in plain Python, with no short cuts. Every real number is a NumPy float32."""

from dataclasses import dataclass

import numpy as np

F = np.float32
FLOOR = "X#DSQ!C@?U%tT<>[]B"
SOLID = "X#DSQ!C@?ULBb"
CONTENTS = {"Q": "coin", "!": "coin", "C": "coin", "2": "coin", "L": "life", "1": "life"}
CONTENTS |= dict.fromkeys("@?U", "power")
SPAWNS = {"g": "goomba", "e": "goomba", "k": "green_koopa", "r": "red_koopa", "y": "spiky"}
WALKERS = ("goomba", "green_koopa", "red_koopa", "spiky")
ENEMIES = (*WALKERS, "piranha", "bullet")
MUSHROOMS = ("mushroom", "life_mushroom")
HEIGHTS = {"green_koopa": 24, "red_koopa": 24, "fireball": 8}


def cell(value):
    return int(value / F(16))


@dataclass(eq=False)
class Body:
    kind: str
    x: F
    y: F
    facing: int = 1
    vy: F = 0
    vx: F = 0
    origin: tuple | None = None
    winged: bool = False
    grounded: bool = False
    alive: bool = True
    steps: int = 0

    def __post_init__(self):
        self.x, self.y, self.vx, self.vy = F(self.x), F(self.y), F(self.vx), F(self.vy)
        self.w, self.h = F(2 if self.kind == "piranha" else 4), F(HEIGHTS.get(self.kind, 12))


class Board:
    def __init__(self, text):
        self.text = text.split()
        self.rows, self.columns = len(self.text), len(self.text[0])
        self.cells = {(c, r): ch for r, row in enumerate(self.text) for c, ch in enumerate(row)}
        self.tiles, self.spawns, shapes = dict(self.cells), {}, {}
        for (c, r), ch in self.cells.items():
            if ch in "<>[]tT":
                shapes[c, r] = ch if ch in "<>[]" else self.pipe_shape(c, r, shapes)
                self.tiles[c, r] = "-" if shapes[c, r] == "-" else "X"
                if ch == "T" and shapes[c, r] == "<":
                    self.spawns[c, r] = ch
            elif ch == "*":
                self.tiles[c, r] = "b" if "*" in (self.char(c, r - 1), self.char(c, r - 2)) else "B"
            elif ch in "gEGkKrRyY":
                self.spawns[c, r] = ch
        self.start, self.exit = self.marker("M", 0), self.marker("F", self.columns - 1)
        top = max(1, self.exit[1] - 11)
        for r in range(top, max(top, self.exit[1]) + 1):
            self[self.exit[0], r] = "-"

    def char(self, c, r):
        return self.cells.get((c, r), "-")

    def pipe_shape(self, c, r, shapes):
        lone = self.char(c - 1, r) not in "tT" and self.char(c + 1, r) not in "tT"
        right = shapes.get((c, r - 1), "-") in ">]" or shapes.get((c - 1, r), "-") in "<["
        lower = self.char(c, r - 1) in "tT" and c != 0 and shapes.get((c - 1, r)) != "<"
        if lone:
            return "-" if right and lower else "narrow"
        return "<>[]"[right + 2 * lower]

    def marker(self, ch, column):
        if marked := [place for place, each in self.cells.items() if each == ch]:
            return marked[-1]
        floors = "".join("f" if self.char(column, r) in FLOOR else "-" for r in range(self.rows))
        return column, len(floors.rstrip("-").rstrip("f")) - 1

    def __getitem__(self, place):
        return self.tiles.get((min(max(place[0], 0), self.columns - 1), place[1]), "-")

    def __setitem__(self, place, ch):
        if place in self.tiles:
            self.tiles[place] = ch


class Game:
    def __init__(self, text, mode=0, lives=0, clock=None):
        self.board = board = Board(text)
        self.mario = Body("mario", 16 * board.start[0] + 8, 16 * board.start[1] + 15)
        self.mode, self.lives, self.status = mode, lives, "RUNNING"
        self.clock = clock or 1000 * (board.rows * (board.columns + 1) // 50 + 2)
        self.ticks = self.coins = self.freeze = self.shield = self.jump = 0
        self.ducking = self.jump_ready = self.shot_ready = self.was_grounded = False
        self.kills = dict.fromkeys(("stomp", "fire", "shell", "fall"), 0)
        self.bodies, self.window = [], set()
        self.frame(0)

    def frame(self, buttons):
        if self.freeze:
            self.freeze -= 1
            return
        self.clock -= 30
        if self.clock <= 0:
            self.status = "TIME_OUT"
            return
        self.ticks += 1
        mario, board = self.mario, self.board
        camera = [self.camera(mario.x, board.columns), self.camera(mario.y, board.rows)]
        self.born, self.armed = [], []
        for body in self.bodies:
            if body.x < camera[0] - F(64) or body.x > camera[0] + F(256) + F(64) or self.has_fallen(body):
                body.alive = False
                self.kills["fall"] += bool(body.kind in ENEMIES and body.y > 288)
        fireballs = sum(body.kind == "fireball" for body in self.living())
        if self.has_fallen(mario):
            self.fall_out()
        self.spawn(camera)
        for body in self.living():
            self.step(body)
        if mario.alive:
            self.step_mario(buttons, fireballs)
        for body in self.living():
            self.contact(body)
        for kind, hit in (("shell", self.shell_hit), ("fireball", self.fireball_hit)):
            for attacker in [body for body in self.armed if body.kind == kind]:
                for target in self.living():
                    vulnerable = target.kind in (*ENEMIES, "shell") and target is not attacker
                    if attacker.alive and vulnerable and self.touches(attacker, target, 16):
                        hit(attacker, target)
        self.bodies = [body for body in self.born + self.bodies if body.alive]

    def living(self):
        return (body for body in self.bodies if body.alive)

    def has_fallen(self, body):
        return body.y > 16 * self.board.rows + 32

    @staticmethod
    def camera(position, cells):
        edge = position - F(128)
        return max(F(16 * cells - 256) if edge + F(256) > 16 * cells else edge, F(0))

    def create(self, body):
        self.born.append(body)
        self.step(body)

    def spawn(self, camera):
        columns, rows = (range(cell(edge) - 1, cell(edge + F(256)) + 2) for edge in camera)
        for c in columns:
            x = 16 * c + 8
            side = -1 if x > self.mario.x + F(16) else 1 if x < self.mario.x - F(16) else 0
            for r in rows:
                ch = self.board.spawns.get((c, r))
                if ch and (c, r) not in self.window and all(body.origin != (c, r) for body in self.bodies):
                    if ch == "T":
                        self.create(Body("piranha", x + 9, 16 * r + 13, -1, origin=(c, r)))
                    else:
                        kind, winged = SPAWNS[ch.lower()], ch in "GKRY"
                        self.create(Body(kind, x, 16 * r + 15, side or 1, origin=(c, r), winged=winged))
                if side and self.ticks % 100 == 0 and self.board[c, r] == "B":
                    self.create(Body("bullet", x + 8 * side, 16 * r + 15, side))
        self.window = {(c, r) for c in columns for r in rows}

    # Tiles

    def probe(self, body, x, y, also=""):
        place = cell(x), cell(y)
        if place == (cell(body.x), cell(body.y)):
            return False
        if body is self.mario:
            self.collect(place)
        return self.board[place] in SOLID + also

    def probe_up(self, body, y):
        for x in (body.x, body.x - body.w, body.x + body.w):
            if self.probe(body, x, y, "12"):
                if body is self.mario:
                    self.strike(cell(x), cell(y), self.mode > 0)
                return True
        return False

    def move(self, body, piece, distance):
        while abs(distance) > 8:
            step = F(8 if distance > 0 else -8)
            if piece(body, step):
                return True
            distance -= step
        return distance != 0 and piece(body, distance)

    def sideways(self, body, d):
        x, hit = body.x + d + body.w if d > 0 else body.x + d - body.w, False
        for y in (body.y - body.h, body.y - body.h / F(2), body.y):
            if self.probe(body, x, y):
                hit = True
                if body.kind == "shell":
                    self.strike(cell(x), cell(y), True)
        if body.kind == "red_koopa" and body.grounded:
            hit |= self.board[cell(x), int(body.y / F(16) + F(1))] not in SOLID + "%"
        if not hit:
            body.x += d
        elif d < 0:
            body.x, body.vx = F(16 * cell(body.x - body.w) + 4), F(0)
        else:
            body.x, body.vx = F(16 * int((body.x + body.w) / F(16) + F(1)) - 5), F(0)
        return hit

    def vertically(self, body, d):
        is_mario, y = body is self.mario, body.y + d
        if d < 0 and self.probe_up(body, y - body.h):
            body.y, body.vy = F(16 * cell(body.y - body.h)) + body.h, F(0)
            self.jump *= not is_mario
            return True
        feet = (body.x - body.w, body.x + body.w)
        if d > 0 and any(self.probe(body, x, *how) for how in ((y, ""), (y + F(1), "%")) for x in feet):
            body.y, body.grounded = F(16 * int((body.y - F(is_mario)) / F(16) + F(1)) - 1), True
            return True
        body.y = y
        return False

    def coin(self):
        if self.mario.alive:
            self.coins += 1
            self.lives += self.coins % 100 == 0

    def collect(self, place):
        if self.board[place] == "o":
            self.board[place] = "-"
            self.coin()

    def strike(self, c, r, breaks):
        ch = self.board[c, r]
        if ch != "S" and ch not in CONTENTS:
            return
        self.collect((c, r - 1))
        for body in self.living():
            if body.x + body.w > 16 * c and body.x - body.w < 16 * c + 16 and cell(body.y - F(1)) == r - 1:
                if body.kind in (*WALKERS, "piranha"):
                    body.alive = False
                elif body.kind in ("shell", *MUSHROOMS):
                    body.vy, body.facing = F(-10), -self.mario.facing
        if ch == "S":
            self.board[c, r] = "-" if breaks else "S"
            return
        self.board[c, r] = "D"
        if CONTENTS[ch] == "coin":
            self.coin()
        else:
            kind = "life_mushroom" if CONTENTS[ch] == "life" else "fire_flower" if self.mode else "mushroom"
            self.create(Body(kind, 16 * c + 9, 16 * r + 8))

    # Mario

    def step_mario(self, buttons, fireballs):
        left, right, down, run, jump = (bool(buttons >> bit & 1) for bit in range(5))
        mario = self.mario
        self.shield = max(self.shield - 1, 0)
        self.was_grounded = mario.grounded
        if mario.grounded:
            self.ducking = down and self.mode > 0
        mario.h = F(24 if self.mode and not self.ducking else 12)
        self.face(mario)
        if not jump:
            self.jump = 0
        elif mario.grounded and self.jump_ready:
            self.jump, mario.vy = 7, F(7) * F(-1.9)
            self.probe_up(mario, mario.y - F(4) - mario.h)
        elif self.jump:
            self.jump, mario.vy = self.jump - 1, F(self.jump) * F(-1.9)
        for held, direction in ((left, -1), (right, 1)):
            if held and not self.ducking:
                mario.vx, mario.facing = mario.vx + F(direction * (1.2 if run else 0.6)), direction
        if self.mode == 2 and run and self.shot_ready and fireballs < 2:
            self.create(Body("fireball", mario.x + F(6 * mario.facing), mario.y - F(20), mario.facing, 4))
        self.shot_ready, self.jump_ready = not run, mario.grounded and not jump
        if abs(mario.vx) < 0.5:
            mario.vx = F(0)
        mario.grounded = False
        self.move(mario, self.sideways, mario.vx)
        self.move(mario, self.vertically, mario.vy)
        if mario.x < 0:
            mario.x = mario.vx = F(0)
        if mario.x > 16 * self.board.exit[0]:
            mario.x, mario.vx, self.status = F(16 * self.board.exit[0]), F(0), "WIN"
        self.slow_down(mario, 0.85, 3)

    def die(self):
        self.mario.alive, self.status = False, "LOSE"

    def hurt(self):
        if self.shield or not self.mario.alive:
            return
        if not self.mode and not self.lives:
            self.die()
            return
        self.mode, self.lives = max(self.mode - 1, 0), self.lives - (not self.mode)
        self.freeze, self.shield = 9, 32

    def fall_out(self):
        if self.lives:
            self.mode = 0
            if not self.shield:
                self.lives, self.freeze = self.lives - 1, 9
            self.shield = 72
            for c in range(cell(self.mario.x), -1, -1):
                for r in range(self.board.rows - 2, 7, -1):
                    if self.board.char(c, r) not in FLOOR and self.board.char(c, r + 1) in FLOOR:
                        self.mario.x, self.mario.y = F(16 * c + 8), F(16 * r)
                        return
        self.die()

    def bounce(self, body):
        mario = self.mario
        if mario.alive:
            self.move(mario, self.vertically, body.y - body.h / F(2) - mario.y)
            self.jump, mario.vy, mario.grounded, self.shield = 8, F(8) * F(-1.9), False, 1

    # Other bodies

    @staticmethod
    def face(body):
        if abs(body.vx) > 2:
            body.facing = 1 if body.vx > 0 else -1

    @staticmethod
    def slow_down(body, drag, gravity):
        body.vy, body.vx = body.vy * F(drag), body.vx * F(0.89)
        if not body.grounded:
            body.vy += F(gravity)

    def step(self, body):
        body.steps += body.kind != "piranha"
        if body.kind == "piranha":
            self.step_piranha(body)
        elif body.kind == "bullet":
            body.x += F(4 * body.facing)
        elif body.kind == "fire_flower" or (body.kind in MUSHROOMS and body.steps <= 9):
            body.y -= F(body.kind in MUSHROOMS or body.steps <= 8)
        else:
            self.common_step(body)

    def step_piranha(self, body):
        home, up = F(16 * body.origin[1] + 18), body.facing < 0
        if home - body.y > 20 if up else body.y >= home:
            body.y, body.steps = home - F(20 * up), body.steps + 1
            if body.steps > 40 and (up or int(abs(self.mario.x - body.x)) > 24):
                body.facing, body.steps = -body.facing, 0
        body.y += F(body.facing)

    def common_step(self, body):
        fireball = body.kind == "fireball"
        self.face(body)
        body.vx = F(body.facing * {"shell": 11, "fireball": 8}.get(body.kind, 1.75))
        if body.kind in ("shell", "fireball") and body.facing:
            self.armed.append(body)
        if self.move(body, self.sideways, body.vx):
            body.facing, body.alive = -body.facing, body.alive and not fireball
        body.grounded = False
        self.move(body, self.vertically, body.vy)
        if fireball and body.grounded:
            body.vy = F(-10)
        self.slow_down(body, *((0.95, 1.5) if fireball else (0.95, 0.6) if body.winged else (0.85, 2)))
        if body.winged and body.grounded:
            body.vy = F(-10)

    # Collisions

    @staticmethod
    def touches(attacker, body, reach):
        return abs(attacker.x - body.x) < reach and -body.h < attacker.y - body.y < attacker.h

    def contact(self, body):
        mario, kind = self.mario, body.kind
        if kind == "fireball" or not self.touches(
            mario, body, 12 if kind in WALKERS else 16 - 8 * (body.w == 2)
        ):
            return
        stomp = mario.vy > 0 and mario.y - body.y <= 0 and not (mario.grounded and self.was_grounded)
        if kind in (*MUSHROOMS, "fire_flower"):
            body.alive = False
            self.pick_up(kind)
        elif kind == "shell" and (stomp or not body.facing):
            if stomp:
                self.bounce(body)
            else:
                self.shield = 1
            body.vx, body.facing = (F(0), 0) if body.facing else (body.vx, mario.facing)
        elif not stomp or kind in ("spiky", "piranha"):
            self.hurt()
        elif body.winged:
            self.bounce(body)
            body.winged, body.vy = False, F(0)
        else:
            self.bounce(body)
            body.alive = False
            self.kills["stomp"] += kind != "bullet"
            if "koopa" in kind:
                self.create(Body("shell", body.x, body.y, 0, -5, origin=body.origin))

    def pick_up(self, kind):
        mode = 1 if kind == "mushroom" else 2
        if not self.mario.alive:
            return
        if kind == "life_mushroom":
            self.lives += 1
        elif self.mode < mode:
            self.mode, self.freeze = mode, 9
        else:
            self.coin()

    def shell_hit(self, shell, target):
        target.alive, shell.alive = False, target.kind != "shell"
        self.kills["shell"] += 1

    def fireball_hit(self, fireball, target):
        fireball.alive = False
        if target.kind == "shell":
            target.alive = target.facing != 0
        elif target.kind not in ("spiky", "bullet"):
            target.alive = False
            self.kills["fire"] += 1


def replay(text, buttons, mode=0, lives=0, clock=None):
    """The game at its end, and Mario's x, y and mode after each frame."""
    game, frames = Game(text, mode, lives, clock), []
    for mask in buttons:
        if game.status != "RUNNING":
            break
        game.frame(int(mask))
        frames.append((game.mario.x, game.mario.y, game.mode))
    return game, frames
