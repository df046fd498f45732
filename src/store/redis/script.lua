#!lua flags=allow-oom
-- Every request, as one script that the server runs without a break. The flag above lets a full
-- server renew, and makes a replica refuse. The keys and their fields are a stored format.
--
-- KEYS: the server's state, the lease or record, the room's controls.
-- ARGV: the request as JSON, and then each field to write, with its value.
local server_key, key, controls_key = KEYS[1], KEYS[2], KEYS[3]
local request = cjson.decode(ARGV[1])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local info = redis.pcall('INFO', 'server', 'replication')
if type(info) == 'table' then
  return redis.error_reply('NOINFO ' .. info.err)
end

local function field(name)
  local _, last = string.find(info, '\n' .. name .. ':', 1, true)
  return last and string.match(info, '^[^\r]*', last + 1) or ''
end

local function digits(number)
  return string.format('%.0f', number)
end

-- A restart changes the run id, a promotion the former replication id, and a flush removes our note
-- of both. Gives the epoch, and the time at which it was first seen.
local function note_epoch()
  local epoch = field('run_id') .. ':' .. field('master_replid2')
  local known = redis.call('HMGET', server_key, 'epoch', 'since')
  -- The former id is cleared an hour after the last replica has gone, which loses nothing.
  if known[1] and known[1]:match('^%x+') == field('run_id') and epoch:find(':0+$') then
    epoch = known[1]
  end
  local since = tonumber(known[2]) or 0
  if known[1] ~= epoch or since > now then
    since = now
    redis.call('HSET', server_key, 'epoch', epoch, 'since', digits(since))
  end
  return epoch, since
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
    expires_ms = values[5] or '0',
    text = values[6] or '',
  }
end

if field('role') ~= 'master' then
  return redis.error_reply('READONLY this is a replica')
end
local epoch, since = note_epoch()
local answer = { now = digits(now), epoch = epoch, since = digits(since), written = false }
if request.replicated then
  redis.call('HSET', server_key, 'last_request', request.nonce)
end

if request.action == 'list' then
  local page =
    redis.call('SCAN', request.cursor, 'MATCH', 'lead-exec:*', 'COUNT', 1000, 'TYPE', 'hash')
  local entries = {}
  for _, name in ipairs(page[2]) do
    if not name:find('^lead%-exec:lxh%-%x+%-output$') then
      entries[#entries + 1] = load(name)
    end
  end
  answer.cursor = page[1]
  answer.entries = entries[1] and entries
  return cjson.encode(answer)
end

local function is_as_expected(entry, expected)
  if not (entry and expected) then
    return not entry and not expected
  end
  return entry.format == '1'
    and entry.term == expected.term
    and entry.token == expected.token
    and entry.expires_ms == expected.expires_ms
end

if request.action ~= 'get' and is_as_expected(load(key), request.expected) then
  redis.call('HSET', key, 'format', '1', unpack(ARGV, 2))
  if request.ttl_ms then
    redis.call('HSET', key, 'expires_ms', digits(now + request.ttl_ms))
  end
  -- A user without the right to publish still gets the write, and its standbys poll.
  if request.channel then
    redis.pcall('PUBLISH', request.channel, key)
  end
  answer.written = true
end
answer.entry = load(key)
local controls = load(controls_key)
answer.controls = controls and controls.text
return cjson.encode(answer)
