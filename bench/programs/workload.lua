-- What scripts in a device do: text, records, objects, coroutines, arithmetic, and code that is compiled as it runs.
local state = 1
local function random(limit)
  state = (state * 1103515245 + 12345) & 0x7FFFFFFF
  return (state >> 8) % limit + 1
end

local function digest(text)
  local sum = 0
  for i = 1, #text, 7 do sum = (sum * 31 + text:byte(i)) & 0xFFFFFF end
  return sum
end

local syllables = { "ka", "lo", "mi", "ren", "tu", "sha", "vo", "el", "dri", "on" }
local function word()
  local parts = {}
  for i = 1, random(3) do parts[i] = syllables[random(#syllables)] end
  return table.concat(parts)
end

local function count_words()
  local words = {}
  for i = 1, 700 do words[i] = word() end
  local text = table.concat(words, " "):gsub("(%a+) (%a+)", "%2, %1"):gsub("%f[%a]k", string.upper)
  local counts, order = {}, {}
  for each in text:gmatch("%a+") do
    if not counts[each] then order[#order + 1] = each end
    counts[each] = (counts[each] or 0) + 1
  end
  table.sort(order, function(a, b)
    if counts[a] ~= counts[b] then return counts[a] > counts[b] end
    return a < b
  end)
  return digest(table.concat(order, utf8.char(0x2192)))
end

local function serialise(value)
  if type(value) == "string" then return ("%q"):format(value) end
  if type(value) ~= "table" then return tostring(value) end
  local fields = {}
  for key, field in pairs(value) do fields[#fields + 1] = ("[%s]=%s"):format(serialise(key), serialise(field)) end
  table.sort(fields)
  return "{" .. table.concat(fields, ",") .. "}"
end

local function save_and_load()
  local records = {}
  for i = 1, 25 do
    records[i] = { name = word(), level = random(1000) / 8, on = i % 3 == 0, samples = { random(99), random(9999) } }
  end
  local text = serialise(records)
  assert(serialise(load("return " .. text)()) == text)
  return digest(text)
end

local Vector = {}
Vector.__index = Vector
local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector.__sub(a, b) return vector(a.x - b.x, a.y - b.y) end
function Vector.__mul(a, scale) return vector(a.x * scale, a.y * scale) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end

local function springs()
  local places, speeds = {}, {}
  for i = 1, 12 do places[i], speeds[i] = vector(math.cos(i) * random(9), math.sin(i) * i), vector(0, 0) end
  for _ = 1, 25 do
    for i = 2, #places do
      local stretch = places[i - 1] - places[i]
      speeds[i] = speeds[i] + stretch * (0.01 * (stretch:length() - 1))
      places[i] = places[i] + speeds[i] * 0.1
    end
  end
  return math.floor(places[#places]:length() * 1000)
end

local function insert(node, key)
  if not node then return { key = key } end
  local side = key < node.key and "left" or "right"
  node[side] = insert(node[side], key)
  return node
end

local function walk(node)
  if not node then return end
  walk(node.left)
  coroutine.yield(node.key)
  walk(node.right)
end

local function search_tree()
  local root, sum = nil, 0
  for _ = 1, 350 do root = insert(root, random(100000)) end
  for key in coroutine.wrap(function() walk(root) end) do sum = (sum * 3 + key) % 1000003 end
  return sum
end

local function shortest_path()
  local side, cost, distance, queue, head = 22, {}, { 0 }, { 1 }, 1
  for cell = 1, side * side do cost[cell] = random(9) end
  while queue[head] do
    local cell = queue[head]
    head = head + 1
    for _, step in ipairs({ 1, -1, side, -side }) do
      local to = cell + step
      if cost[to] and distance[cell] + cost[to] < (distance[to] or math.huge) then
        distance[to] = distance[cell] + cost[to]
        table.insert(queue, to)
      end
    end
  end
  return distance[side * side // 2]
end

local function parse_packet(packet)
  local kind, value, name = string.unpack("<BI4s1", packet)
  if kind > 6 then error({ code = kind }) end
  return value % 251 + #name
end

local function packets()
  local sum = 0
  for _ = 1, 200 do
    local ok, result = pcall(parse_packet, string.pack("<BI4s1", random(8), random(1 << 20), word()))
    sum = sum + (ok and result or result.code)
  end
  return sum
end

for round = 1, ROUNDS do
  print(round, count_words(), save_and_load(), springs(), search_tree(), shortest_path(), packets())
end
