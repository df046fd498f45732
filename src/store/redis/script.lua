#!lua flags=allow-oom
-- Every request, as one script that the server runs without a break. The flag above lets a full
-- server renew, and makes a replica refuse. The keys and their fields are a stored format.
--
-- KEYS: the server's state, the lease or record, the room's controls.
-- ARGV: the request as JSON, and the text to store.
local server_key, key, controls_key = KEYS[1], KEYS[2], KEYS[3]
local request, text = cjson.decode(ARGV[1]), ARGV[2]

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local info = redis.call('INFO', 'server', 'replication')

local function field(name)
  local _, last = string.find(info, '\n' .. name .. ':', 1, true)
  return last and string.match(info, '^[^\r]*', last + 1) or ''
end

local function digits(number)
  return string.format('%.0f', number)
end

local function was_ever_flushed()
  local counts = redis.call('INFO', 'commandstats')
  return string.find(counts, 'cmdstat_flush%a+:calls=[1-9]')
    or string.find(counts, 'cmdstat_swapdb:calls=[1-9]')
end

-- The time from which this server knows of every lease. A restart changes the run id, a promotion
-- the former replication id, and a flush removes our note of both.
local function remembers_since()
  local former = field('master_replid2')
  local epoch = field('run_id') .. ':' .. former
  local known = redis.call('HMGET', server_key, 'epoch', 'since')
  local noted = tonumber(known[2]) or 0
  if known[1] == epoch and noted <= now then
    return noted
  end
  -- Only a start has a known time, which is rounded to seconds.
  local since = now
  if not string.find(former, '[^0]') and (known[1] or not was_ever_flushed()) then
    local started = now - math.max(field('uptime_in_seconds') - 1, 0) * 1000
    since = math.min(math.max(started, noted), now)
  end
  redis.call('HSET', server_key, 'epoch', epoch, 'since', digits(since))
  return since
end

local function load(name)
  local values =
    redis.call('HMGET', name, 'format', 'term', 'token', 'holder', 'expires_ms', 'text')
  if not values[1] then
    return nil
  end
  return {
    key = name,
    format = values[1],
    term = values[2] or '0',
    token = values[3] or '',
    holder = values[4] or '',
    remaining_ms = math.max((tonumber(values[5]) or 0) - now, 0),
    text = values[6] or '',
  }
end

-- A user without the right to publish still gets the write, and its standbys poll.
local function announce()
  redis.pcall('PUBLISH', request.channel, key)
end

if field('role') ~= 'master' then
  return redis.error_reply('READONLY this is a replica')
end
local answer = {
  now = digits(now),
  unsure_ms = math.max(remembers_since() + request.max_ttl_ms - now, 0),
  written = false,
}
if request.replicated then
  redis.call('HSET', server_key, 'last_request', request.nonce)
end

if request.action == 'list' then
  local page = redis.call('SCAN', text, 'MATCH', 'lead-exec:*', 'COUNT', 1000, 'TYPE', 'hash')
  local entries = {}
  for _, name in ipairs(page[2]) do
    entries[#entries + 1] = load(name)
  end
  answer.cursor = page[1]
  answer.entries = entries[1] and entries
  return cjson.encode(answer)
end

local entry = load(key)
local is_ours = entry and entry.token == request.token
local is_live = entry and entry.remaining_ms > 0
-- It is at least the time, so that a forgotten key does not hand out a used term.
local next_term = digits(math.max(entry and (tonumber(entry.term) or 0) + 1 or 0, now))

local function write(...)
  redis.call('HSET', key, 'format', '1', ...)
  answer.written = true
end

local actions = {}

function actions.read() end

function actions.renew()
  if is_ours and is_live then
    write('expires_ms', digits(now + request.ttl_ms))
  end
end

function actions.acquire()
  if is_live then
    actions.renew()
  elseif answer.unsure_ms == 0 then
    local expires = digits(now + request.ttl_ms)
    write('term', next_term, 'token', request.token, 'holder', text, 'expires_ms', expires)
    announce()
  end
end

-- The key stays, because it holds the term.
function actions.release()
  if is_ours then
    write('token', '', 'holder', '', 'expires_ms', '0')
    announce()
  end
end

function actions.set_receipts()
  if is_ours then
    write('text', text)
  end
end

-- A record's token is its version.
function actions.write_record()
  if is_ours or not (entry or request.token) then
    write('token', request.nonce, 'text', text)
    if key == controls_key then
      announce()
    end
  end
end

if not entry or (entry.format == '1' and tonumber(entry.term)) then
  actions[request.action]()
end
answer.entry = load(key)
local controls = load(controls_key)
answer.controls = controls and controls.text
return cjson.encode(answer)
